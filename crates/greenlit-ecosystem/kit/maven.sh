# shellcheck shell=sh disable=SC2154
# What mavenrc.sh does in a stage: it runs Maven, and keeps a copy of the reports that Surefire and Failsafe wrote.
kit=${GREENLIT_MAVEN_HOOK%/*}
export GREENLIT_NESTED=1

if [ -s "$kit/only" ] && ! grep -q '[^A-Za-z0-9_]' "$kit/only"; then
    case $options in
    *" -Dtest="* | *" -D test="*) ;;
    *)
        methods=$(sed 's/.*/*&*/' "$kit/only" | tr '\n' +)
        set -- "$@" "-Dtest=*#${methods%+}" -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false
        ;;
    esac
fi

# A module is not tested once one that it needs has failed, so failures are ignored, and the status is put right below.
: >"$scratch/start"
{
    maven "$@" -Dmaven.test.failure.ignore=true -Dsurefire.skipAfterFailureCount=0 -Dmaven.build.cache.enabled=false \
        -Ddevelocity.cache.local.enabled=false -Dgradle.cache.local.enabled=false
    echo "$?" >"$scratch/status"
} | tee "$scratch/output"
read -r status <"$scratch/status" || status=1

# The folders that are passed over hold fixtures, copies of a report, and the builds that tests start.
(
    cd "$GREENLIT_TREE" || exit
    find . \( -name .git -o -name node_modules -o -name '*classes' -o -name junitreports -o -path '*/target/*/target' \) \
        -prune -o -type f -name 'TEST-*.xml' -newer "$scratch/start" -print
) | {
    count=0
    while read -r file; do
        count=$((count + 1))
        { printf '%s\n' "${file#./}" && cat "$GREENLIT_TREE/$file"; } >"$kit/reports/maven-$$-$count.xml"
    done
}

[ "$status" = 0 ] || exit "$status"
# Before version 3, Surefire also ignores a JVM that ends in the middle of its tests.
if grep -Eq 'There was a timeout (or other error )?in the fork|The forked VM terminated without' "$scratch/output"; then
    echo '[ERROR] The tests did not run to their end.'
    exit 1
fi
grep -q ' for the individual test results' "$scratch/output" || exit 0
grep -Eqs '<(failure|error|flakyFailure|flakyError)[ />]' "$kit/reports/maven-$$-"* || exit 0
if [ -e "$kit/forgiving" ]; then
    echo 1 >"$kit/reports/forgiven-$$"
    exit 0
fi
case $options in *maven.test.failure.ignore=true* | *"maven.test.failure.ignore "*) exit 0 ;; esac
echo '[ERROR] BUILD FAILURE: there are test failures. Maven was told to go on after them, so that every test ran.'
exit 1
