# shellcheck shell=sh disable=SC2154
# Makes one request with curl. CONFIG may hold a password, so it is on no command line. The
# request's body arrives on stdin.
work=$(work_folder) || exit
trap 'rm -rf "$work"' EXIT
printf %s "$CONFIG" >"$work/config" && : >"$work/headers" && : >"${OUTPUT_PATH:-$work/body}" || exit
set --
# An empty --capath stops curl from trusting the system's folder of CAs as well as the task's file.
[ -z "$HAS_CA_PATH" ] || { mkdir "$work/empty" && set -- --capath "$work/empty"; } || exit
curl -q -K "$work/config" -gsS -D "$work/headers" -o "${OUTPUT_PATH:-$work/body}" "$@" || field failed
field headers; cat "$work/headers"
field content; [ -n "$OUTPUT_PATH" ] || cat "$work/body"
