#!/bin/sh
# The start of each shim, which stands first on PATH under a program's name. That program's own lines follow and ask it
# for a report, and then the shim becomes the real program.
program=${0##*/}
here=${0%/*}
# shellcheck disable=SC2034
kit=${here%/*}

# Taken off PATH first, or a version manager's own shim could find this one again.
PATH=:$PATH:
case $PATH in *:"$here":*) PATH=${PATH%%:"$here":*}:${PATH#*:"$here":} ;; esac
PATH=${PATH#:}
PATH=${PATH%:}

[ -z "${GREENLIT_NESTED-}${NODE_TEST_CONTEXT-}" ] || exec "$program" "$@"
