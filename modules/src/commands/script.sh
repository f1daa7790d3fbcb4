# shellcheck shell=sh disable=SC2154
# Runs the script that arrives on stdin. The arguments are its name, its size, the task's
# `executable`, the rest of its command line, its own interpreter, and the shell that parses that
# command line. Its own interpreter is needed on a host where no temporary file may be executed.
_m_interpreter=$3
_m_work=$(work_folder run) || { _m_interpreter=${3:-$5} && _m_work=$(work_folder); } || exit
trap 'rm -rf "$_m_work"' EXIT
trap 'exit 143' HUP TERM PIPE
_m_file=$_m_work/$1
cat >"$_m_file" && [ "$(wc -c <"$_m_file")" -eq "$2" ] && chmod 700 "$_m_file" || exit
[ -z "$_m_is_terminal" ] || exec 2>&1
"$6" -c "$_m_interpreter \"\$0\" $4" "$_m_file" </dev/null
