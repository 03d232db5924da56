# shellcheck shell=sh
# What the shim does as cargo. It follows shim.sh.
# Every test binary runs, also after a red one.
case " $* " in *" --no-run "* | *" --max-fail"*) exec cargo "$@" ;; esac
place=before
for word; do
    shift
    case $place:$word in
    before:test | before:t | nextest:run | nextest:r)
        set -- "$@" "$word" --no-fail-fast
        place=options
        continue
        ;;
    before:nextest) place=nextest ;;
    before:[!+-]* | options:--) place=other ;;
    options:--no-fail-fast | options:--fail-fast) continue ;;
    esac
    set -- "$@" "$word"
done
