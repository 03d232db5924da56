# shellcheck shell=sh disable=SC2154
# What the shim does as bun. It follows shim.sh, which sets `kit` and `here`.
verb=''
for word; do
    case $word in
    -h | --help) verb='' && break ;;
    -*) ;;
    *) verb=${verb:-$word} ;;
    esac
done
if [ "$verb" != test ]; then
    # A script's own `bun test` must find the shim again. A version manager that finds it does so in this same process.
    [ "${GREENLIT_BUN-}" != $$ ] || exec bun "$@"
    program=$(command -v bun)
    GREENLIT_BUN=$$ PATH=$here:$PATH exec "$program" "$@"
fi
export GREENLIT_NESTED=1
bun test --help 2>&1 | grep -q -e --reporter-outfile || exec bun "$@"

report=$kit/reports/bun-$$.xml
theirs='' previous=''
read -r only <"$kit/only.re"
for word; do
    shift
    case $previous=$word in
    --reporter-outfile=*) theirs=$word ;;
    *=--reporter-outfile=*) theirs=${word#*=} ;;
    --reporter=dots | *=--reporter=dots) set -- "$@" --dots ;;
    --reporter=* | *=--reporter | *=--reporter=* | *=--reporter-outfile | *=--bail | *=--bail=* | --bail=[0-9]*) ;;
    -t=* | --test-name-pattern=* | *=-t | *=--test-name-pattern | *=--test-name-pattern=*) [ -n "$only" ] || set -- "$@" "$word" ;;
    *) set -- "$@" "$word" ;;
    esac
    previous=$word
done
set -- "$@" --reporter=junit "--reporter-outfile=$report"
[ -z "$only" ] || set -- "$@" "--test-name-pattern=$only"
[ ! -e "$kit/probing" ] || set -- "$@" "--preload=$kit/node_modules/hook.cjs"
: >"$kit/reports/expected-$$.bun"

if [ -e "$kit/forgiving" ]; then
    said=$kit/reports/said-$$
    bun "$@" 2>"$said"
    status=$?
    cat "$said" >&2
    # Bun has one status for failing tests, for errors outside any test, and for too little coverage.
    if [ $status = 1 ] && grep -qs '<failure' "$report" && ! grep -qE '^[^ ]* [0-9]+ errors?[^ ]*$' "$said" &&
        ! { grep -qs '^[^#]*coverageThreshold' bunfig.toml && grep -q '% Funcs' "$said"; }; then
        echo 1 >"$kit/reports/forgiven-$$"
        status=0
    fi
else
    bun "$@"
    status=$?
fi
[ -z "$theirs" ] || cp "$report" "$theirs"
exit $status
