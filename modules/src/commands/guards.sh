# shellcheck shell=sh
# The arguments are chdir, creates and removes. The last two are wildcards.
[ -z "$1" ] || cd "$1" 2>/dev/null || fail "Unable to change directory before execution: $1"
matches() {
  IFS=
  # shellcheck disable=SC2086
  for path in $1; do
    # The shell keeps a pattern that matches nothing, but to Ansible `a[1]` never names the file
    # `a[1]`.
    case $1 in *\[?*\]*) [ "$path" != "$1" ] || return 1 ;; esac
    if [ -e "$path" ] || [ -L "$path" ]; then return 0; fi
  done
  return 1
}
! matches "$2" || field created
! matches "$3" || field removable
