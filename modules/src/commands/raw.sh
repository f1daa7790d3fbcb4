# shellcheck shell=sh disable=SC2154
# The arguments are the shell that runs the line. Without any, it is the login's.
[ $# != 0 ] || set -- "${SHELL:-/bin/sh}"
[ -z "$_m_is_terminal" ] || exec 2>&1
exec "$@" -c "$_m_line"
