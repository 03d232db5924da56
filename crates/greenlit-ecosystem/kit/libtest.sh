#!/bin/sh
# cargo and nextest start each test binary through this, and rustdoc as well. It keeps a copy of the results.
kit=${0%/*/*}
case ${0##*/} in
*rustdoc)
    program=${CARGO%/*}/rustdoc suite=doc
    [ -x "$program" ] || program=rustdoc
    case " $* " in *" --test "*) ;; *) exec "$program" "$@" ;; esac
    ;;
*)
    program=$1 suite=${1##*/}
    shift
    # Only a test binary's name ends in a hash.
    case $suite in *-????????????????) suite=${suite%-*} ;; *) exec "$program" "$@" ;; esac
    ;;
esac
[ -z "${GREENLIT_NESTED-}" ] || exec "$program" "$@"
export GREENLIT_NESTED=1
# While one test's call is replayed, another test's would go unseen.
[ ! -e "$kit/probing" ] || export RUST_TEST_THREADS=1

if [ -s "$kit/only" ]; then
    [ "$suite" != doc ] || exit 0
    # nextest lists the tests first, and then names them one at a time.
    if [ -z "${NEXTEST_RUN_ID-}" ] || [ "${1-}" = --list ]; then
        # Tests that must take turns still do.
        threads=$(printf ' %s' "$@" | sed -n 's/.* --test-threads[ =]\([0-9]*\).*/--test-threads=\1/p')
        [ "${1-}" = --list ] || set -- ${threads:+"$threads"}
        while read -r name; do set -- "$@" "$name"; done <"$kit/only"
    fi
fi
case " $* " in *" --list "*) exec "$program" "$@" ;; esac

# The quiet form prints dots in place of names.
for word; do
    shift
    case $suite:$word in
    doc:--quiet) set -- "$@" --format=pretty ;;
    *:-q | *:--quiet | *:--format=terse) ;;
    *) set -- "$@" "$word" ;;
    esac
done

[ -e "$kit/reports/built" ] || : >"$kit/reports/built"
report=$kit/reports/cargo-$$.txt
printf '%s\n%s\n' "${CARGO_MANIFEST_DIR-}" "$suite" >"$report"
# If the stage is stopped, what was printed so far says which test hung.
trap : TERM
# A pipe would stay open for as long as any process that a test left behind.
"$program" "$@" >>"$report"
status=$?
tail -n +3 "$report"
if [ -e "$kit/forgiving" ] && [ "$status" = 101 ] && grep -q '^test result: FAILED' "$report"; then
    echo 1 >"$kit/reports/forgiven-$$"
    status=0
fi
exit "$status"
