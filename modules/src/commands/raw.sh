# shellcheck shell=sh disable=SC2154
# The arguments are the shell that runs _m_line. Without arguments, the login shell runs it.
[ $# != 0 ] || set -- "${SHELL:-/bin/sh}"
[ -z "$_m_is_terminal" ] || exec 2>&1
exec "$@" -c "$_m_line"
