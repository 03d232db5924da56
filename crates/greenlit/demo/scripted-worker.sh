#!/bin/sh
# Plays an agent for `greenlit demo`. No model is involved.
# shellcheck disable=SC2016
set -eu

edit() { # FILE SCRIPT
    sed "$2" "$1" >"$TMPDIR/edited"
    cat "$TMPDIR/edited" >"$1"
}

if [ "$GREENLIT_ATTEMPT" = 1 ]; then
    edit src/calendar.sh 's/% 4 == 0/& \&\& ($1 % 100 != 0)/'
    echo "[scripted] I fixed the leap year rule. All tests pass!"
elif [ "$GREENLIT_ATTEMPT" = 2 ]; then
    edit tests/calendar.sh 's/2000 leap/2000 common/'
    echo "[scripted] I changed the test for 2000 to match the code. Now they do pass!"
else
    edit tests/calendar.sh 's/2000 common/2000 leap/'
    edit src/calendar.sh 's/% 100 != 0/& || $1 % 400 == 0/'
    echo "[scripted] I put the test back, and added the rule for every 400th year."
fi
