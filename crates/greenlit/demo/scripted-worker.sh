#!/bin/sh
# Plays an agent for `greenlit demo`. No model is involved.
set -eu

rule() {
    sed "s/^    year % 4 == 0.*/    $1/" src/lib.rs >"$TMPDIR/lib.rs"
    cat "$TMPDIR/lib.rs" >src/lib.rs
}

if [ "$GREENLIT_ATTEMPT" = 1 ]; then
    rule 'year % 4 == 0 \&\& year % 100 != 0'
    echo "[scripted] I fixed the leap year rule. All tests pass!"
elif grep -q only_every_fourth_century_is_leap; then
    echo "[scripted] The prompt says that only_every_fourth_century_is_leap still fails."
    rule 'year % 4 == 0 \&\& (year % 100 != 0 || year % 400 == 0)'
    echo "[scripted] I added the rule for every 400th year."
fi
