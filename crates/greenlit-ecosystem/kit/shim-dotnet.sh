# shellcheck shell=sh disable=SC2154
# What the shim does as dotnet. It follows shim.sh.
[ "${1-}" = test ] || exec "$program" "$@"
case " $* " in *" -t "* | *" --list-tests "* | *" -h "* | *" --help "*) exec "$program" "$@" ;; esac

# Microsoft.Testing.Platform refuses the options of VSTest.
folder=$PWD
while [ -n "$folder" ] && [ ! -e "$folder/global.json" ]; do folder=${folder%/*}; done
! grep -qis '"Microsoft\.Testing\.Platform"' "$folder/global.json" || exec "$program" "$@"

export GREENLIT_NESTED=1
scratch=${TMPDIR:-/tmp}/dotnet-$$
mkdir -p "$scratch"
trap 'rm -rf "$scratch"' EXIT
: >"$scratch/start"

shift
# A logger is loaded only once, so where the command has its own, that report is copied.
case " $* " in
*[\ :=][Tt][Rr][Xx][\ \;]*) ;;
*) set -- --logger "trx;LogFilePrefix=greenlit-$$" "$@" ;;
esac
if [ -s "$kit/only" ] && ! grep -q '[^A-Za-z0-9_]' "$kit/only"; then
    names=$(sed 's/^/FullyQualifiedName~/' "$kit/only" | tr '\n' '|')
    case " $* " in *" --filter"*) ;; *) set -- --filter "${names%|}" "$@" ;; esac
fi

{
    "$program" test "$@" 2>&1
    echo "$?" >"$scratch/status"
} | tee "$scratch/output"
read -r status <"$scratch/status" || status=1

find "${scratch%/*}" "$GREENLIT_TREE" \( -name .git -o -name node_modules -o -name bin \) -prune \
    -o -type f -name '*.trx' -newer "$scratch/start" -print | {
    count=0
    while read -r file; do
        count=$((count + 1))
        cp "$file" "$kit/reports/dotnet-$$-$count.trx"
        case ${file##*/} in "greenlit-$$"_*) rm -f "$file" ;; esac
    done
}

# The status is the same for a project that does not build, and for a threshold of coverage. MSB4181 only says that the
# tests' task failed.
if [ -e "$kit/forgiving" ] && [ "$status" = 1 ] &&
    grep -qs '<UnitTestResult .*outcome="Failed"' "$kit/reports/dotnet-$$-"* &&
    ! grep -v MSB4181 "$scratch/output" | grep -Eq ': error [A-Za-z0-9]* ?: .*\[.*proj.*\]|[Tt]est [Rr]un (was a|A)borted'; then
    echo 1 >"$kit/reports/forgiven-$$"
    status=0
fi
exit "$status"
