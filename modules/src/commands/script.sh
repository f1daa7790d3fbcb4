# shellcheck shell=sh disable=SC2154
# The arguments are the script's name, its size, its interpreter, the rest of its line, which a shell reads,
# the interpreter that it names itself, for a host where no file of ours may be run, and that shell.
_m_with=$3
_m_work=$(work_folder run) || { _m_with=${3:-$5} && _m_work=$(work_folder); } || exit
trap 'rm -rf "$_m_work"' EXIT
trap 'exit 143' HUP TERM PIPE
_m_file=$_m_work/$1
cat >"$_m_file" && [ "$(wc -c <"$_m_file")" -eq "$2" ] && chmod 700 "$_m_file" || exit
[ -z "$_m_is_terminal" ] || exec 2>&1
"$6" -c "$_m_with \"\$0\" $4" "$_m_file" </dev/null
