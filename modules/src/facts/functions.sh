# shellcheck shell=sh disable=SC2154
# What the scripts that gather facts share. Starting a program is the main cost, so each function
# takes many paths.
field() { printf '\036field %s\n' "$1"; }
has() { command -v "$1" >/dev/null 2>&1; }
wants() { case $_m_subsets in *" $1 "*) ;; *) false ;; esac; }
show_files() { field files; grep -aHs '' "$@"; }
show_links() { field links; QUOTING_STYLE=literal ls -ldn "$@"; }
show_existing() {
  field existing
  for _m_path; do [ ! -e "$_m_path" ] || printf '%s\n' "$_m_path"; done
}
# Lists a folder in the kernel's order, which is the order of Ansible's lists. BusyBox's ls can only
# sort.
show_folder() { field "folder $1"; ls -U "$1" || ls "$1"; }
# show_output NAME COMMAND...: prints the command's output as the field NAME. The field is absent if
# the host lacks the program, or if the program fails.
show_output() {
  _m_name=$1
  shift
  has "$1" && _m_output=$("$@") || return
  field "$_m_name"
  printf '%s\n' "$_m_output"
}
