#!/bin/sh
# Runs this bundle's job in the repository of the current folder. Its options are those of `greenlit run`.
set -eu
wanted="greenlit @VERSION@"
found=$(greenlit --version 2>/dev/null) || found="no greenlit"
if [ "$found" != "$wanted" ]; then
    echo "This bundle needs $wanted, and PATH has $found. With a later one, use: greenlit run FOLDER" >&2
    exit 2
fi
exec greenlit run "$@" -- "$(dirname "$0")"
