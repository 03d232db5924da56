# shellcheck shell=sh disable=SC2154
# What the shim does as python or pytest. It follows shim.sh, which sets `kit`.
export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$kit/site"
