# shellcheck shell=sh disable=SC2154
# What the shim does as node. It follows shim.sh, which sets `kit`.
case ${NODE_OPTIONS-} in *"$kit/node_modules/hook.cjs"*) ;; *) export NODE_OPTIONS="${NODE_OPTIONS-} --require \"$kit/node_modules/hook.cjs\"" ;; esac
runs_tests='' script=''
for word; do
    case $word in
    --test) runs_tests=yes ;;
    -*) ;;
    *.js | *.mjs | *.cjs | *.ts | *.mts) script=${script:-$word} ;;
    esac
done
# Such a file can also be run by itself.
[ -f "$script" ] && grep -qE "[\"']node:test[\"']" "$script" && runs_tests=yes
[ -n "$runs_tests" ] || exec node "$@"
# A script that calls `run()` is a runner of its own, and reports as it likes.
grep -qs 'run(' "${script:-/dev/null}" || : >"$kit/reports/expected-$$.node"
case "$NODE_OPTIONS $*" in
*--test-reporter-destination*) ;;
*--test-reporter*) set -- --test-reporter-destination=stdout "$@" ;;
*)
    # Naming any reporter turns the default one off.
    case $(node --version) in v1?.* | v2[0-2].*) usual=tap ;; *) usual=spec ;; esac
    set -- "--test-reporter=$usual" --test-reporter-destination=stdout "$@"
    ;;
esac
[ ! -s "$kit/only.re" ] || { read -r only <"$kit/only.re" && set -- "--test-name-pattern=$only" "$@"; }
# Reporters and destinations are paired by position, and those in NODE_OPTIONS come first.
# Ours prints nothing. Node 22 syncs a destination that is a file, which fails for /dev/null.
ours="\"--test-reporter=$kit/node_modules/reporter.cjs\" --test-reporter-destination=stderr"
NODE_OPTIONS="$ours $NODE_OPTIONS"
