#!/bin/sh
# `go test` starts each test binary through this. It keeps a copy of the results.
kit=${0%/*/*}
program=$1
shift
case ${GREENLIT_NESTED-}:$program in :*.test) ;; *) exec "$program" "$@" ;; esac
case " $* " in *" -test.list"*) exec "$program" "$@" ;; esac
export GREENLIT_NESTED=1

only=''
[ ! -s "$kit/only.re" ] || read -r only <"$kit/only.re"
for word; do
    shift
    case $word in
    -test.failfast*) ;;
    -test.run=*) [ -n "$only" ] || set -- "$@" "$word" ;;
    *) set -- "$@" "$word" ;;
    esac
done

# While one test's call is replayed, another test's would go unseen.
[ ! -e "$kit/probing" ] || set -- "$@" -test.parallel=1

[ -e "$kit/reports/built" ] || : >"$kit/reports/built"
report=$kit/reports/go-$$.txt
pwd -P >"$report"
# A pipe would stay open for as long as any process that a test left behind.
"$program" -test.v=true ${only:+"-test.run=$only"} "$@" >>"$report"
status=$?
tail -n +2 "$report"
if [ -e "$kit/forgiving" ] && [ "$status" = 1 ] && grep -q -- '--- FAIL: ' "$report" && grep -qx FAIL "$report" &&
    # A `TestMain` that fails by itself has the same status, and does so with no test too.
    "$program" "$@" '-test.run=^$' -test.coverprofile= >/dev/null; then
    echo 1 >"$kit/reports/forgiven-$$"
    status=0
fi
exit "$status"
