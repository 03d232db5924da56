# shellcheck shell=sh
# What the shim does as nox. With no network, an environment that `setup` made could not be made again.
[ ! -d .nox ] || set -- -R "$@"
