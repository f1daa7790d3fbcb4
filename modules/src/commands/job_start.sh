# shellcheck shell=sh disable=SC2016
# The arguments are the job's folder, its limit in seconds, its description, and the command.
(umask 077 && mkdir -p "$1" && printf %s "$3" >"$1/about" && cat >"$1/stdin") || exit
_m_job=$1 _m_limit=$2
shift 3
_m_detach='nohup'
! command -v setsid >/dev/null || _m_detach=setsid
$_m_detach /bin/sh -c '
  { rm "$0/stdin"; timeout -s KILL "$@"; } <"$0/stdin" >"$0/stdout" 2>"$0/stderr"
  echo $? >"$0/ending" && mv "$0/ending" "$0/rc"
' "$_m_job" "$_m_limit" "$@" </dev/null >/dev/null 2>&1 &
