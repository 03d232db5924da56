# shellcheck shell=sh disable=SC2154
# What the shim does as ctest. It follows shim.sh, which sets `kit` and `program`.
# The report has the build's object files, a blank line, the tests' commands on one line, and then the results.
folder=.
theirs=''
last=''
for word; do
    case $word in
    -N | --show-only* | -S | -SP | --script* | --build-and-test | --help* | -h | --version | --list-presets | --print-labels)
        exec "$program" "$@"
        ;;
    --test-dir=*) folder=${word#*=} ;;
    --output-junit=*) theirs=${word#*=} ;;
    esac
    case $last in
    --test-dir) folder=$word ;;
    --output-junit) theirs=$word ;;
    esac
    last=$word
done
for word; do
    shift
    [ "$word" = --stop-on-failure ] || set -- "$@" "$word"
done
export GREENLIT_NESTED=1

[ -e "$kit/reports/built" ] || : >"$kit/reports/built"
results=$kit/reports/results-$$.xml
commands=$("$program" "$@" --show-only=json-v1 2>/dev/null | tr -d '\r\n')
"$program" "$@" --output-junit "$results"
status=$?
# Before version 3.21 it writes none.
[ -e "$results" ] || exit "$status"

{
    (CDPATH='' cd -- "$folder" && find . -path '*/CMakeFiles/*.dir/*' -name '*.o')
    printf '\n%s\n' "$commands"
    cat "$results"
} >"$kit/reports/ctest-$$.txt"
if [ -n "$theirs" ]; then
    (CDPATH='' cd -- "$folder" && mkdir -p -- "$(dirname -- "$theirs")" && cp -- "$results" "$theirs")
fi
if [ -e "$kit/forgiving" ] && [ "$status" = 8 ] && grep -q '<testcase .* status="fail"' "$results"; then
    echo 1 >"$kit/reports/forgiven-$$"
    status=0
fi
exit "$status"
