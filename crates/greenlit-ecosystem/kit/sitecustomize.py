"""Loads greenlit's hook, and then the `sitecustomize` that this one stands in front of."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

import _greenlit  # noqa: F401

_here = os.path.dirname(__file__)
_spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != _here])
if _spec and _spec.loader:
    _spec.loader.exec_module(module_from_spec(_spec))
