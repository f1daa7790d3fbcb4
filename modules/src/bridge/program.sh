# shellcheck shell=sh disable=SC2154
# Runs the module that arrives on stdin. Only a binary, which has no interpreter, needs a folder
# where files may be executed.
if [ $# = 0 ]; then _m_work=$(work_folder run); else _m_work=$(work_folder); fi || {
  echo "there is no temporary folder that the module can run from; name one as TMPDIR in the task's environment" >&2
  exit 1
}
trap 'rm -rf "$_m_work"' EXIT
trap 'exit 143' HUP TERM PIPE
_m_file=$_m_work/module-$_m_name
cat >"$_m_file" && [ "$(wc -c <"$_m_file")" -eq "$_m_size" ] && chmod 700 "$_m_file" || exit
printf %s "$_m_arguments" >"$_m_work/args" || exit
"$@" "$_m_file" ${_m_arguments:+"$_m_work/args"} </dev/null
