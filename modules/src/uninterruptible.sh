# shellcheck shell=sh
# Runs "$@" with HUP, TERM and PIPE ignored. Its output is still drained after the reader has gone.
need "$1"
trap '' HUP TERM PIPE
relay() { cat 2>/dev/null; cat >/dev/null; }
exec 6>&1
status=$({ { { "$@" </dev/null 6>&- 7>&- 8>&-; echo $? >&7; } 2>&1 >&8 | relay >&2; } 8>&1 | relay >&6; } 7>&1)
exit "$status"
