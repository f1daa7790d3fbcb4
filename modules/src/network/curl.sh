# shellcheck shell=sh disable=SC2154
# CONFIG may hold a password, so it is on no command line. The input is the request's body.
work=$(work_folder) || exit
trap 'rm -rf "$work"' EXIT
printf %s "$CONFIG" >"$work/config" && : >"$work/headers" && : >"${INTO:-$work/body}" || exit
set --
# curl would trust the system's folder of CAs as well as the task's file.
[ -z "$OWN_AUTHORITIES" ] || { mkdir "$work/empty" && set -- --capath "$work/empty"; } || exit
curl -q -K "$work/config" -gsS -D "$work/headers" -o "${INTO:-$work/body}" "$@" || field broken
field headers; cat "$work/headers"
field content; [ -n "$INTO" ] || cat "$work/body"
