# shellcheck shell=sh disable=SC2154
# Runs a Python module with the interpreter in "$@". The module's arguments arrive on stdin.
_m_work=$(work_folder) || exit
trap 'rm -rf "$_m_work"' EXIT
trap 'exit 143' HUP TERM PIPE
{ printf '%s\n' "$_m_cargo"; cat; } | "$@" -c "$_m_start" "$_m_work" "$_m_name" "$_m_reports"
