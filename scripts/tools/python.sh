# shellcheck shell=bash
# The programs that make Python's environments, and run tests in them.
once .tools/python-managers python_environment tox==4.71.1 nox==2026.12.24 hatch==1.18.2 poetry==2.5.4 pdm==2.29.4
