# shellcheck shell=sh
# Runs "$@" deaf to signals, and goes on reading its output when nobody else does.
need "$1"
trap '' HUP TERM PIPE
relay() { cat 2>/dev/null; cat >/dev/null; }
exec 6>&1
status=$({ { { "$@" </dev/null 6>&- 7>&- 8>&-; echo $? >&7; } 2>&1 >&8 | relay >&2; } 8>&1 | relay >&6; } 7>&1)
exit "$status"
