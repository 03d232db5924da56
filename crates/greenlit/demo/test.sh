#!/bin/sh
# shellcheck source=/dev/null
. src/calendar.sh
status=0

expect() { # YEAR KIND
    if is_leap "$1"; then found=leap; else found=common; fi
    if [ "$found" = "$2" ]; then
        echo "ok: $1 is a $2 year"
    else
        echo "FAILED: $1 is a $2 year"
        status=1
    fi
}

expect 2024 leap
expect 2025 common
expect 1900 common
expect 2000 leap
exit $status
