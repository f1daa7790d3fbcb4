# shellcheck shell=sh
# Runs a program while the file "$1" is a policy-rc.d that exits with "$2". The remaining arguments
# are the program and its arguments.
policy=$1
saved=$1.before-muster
code=$2
shift 2
mark='# Written by muster, for as long as one apt task runs.'
exists() { [ -e "$1" ] || [ -L "$1" ]; }
is_ours() { grep -qsxF "$mark" "$policy"; }
restore() {
  if exists "$saved"; then
    mv -f "$saved" "$policy"
  elif is_ours; then
    rm -f "$policy"
  fi
}

# After a loss of power, the host's own policy has already been saved, and the file in its place is
# muster's.
if exists "$policy" && ! exists "$saved" && ! is_ours; then
  mv "$policy" "$saved" || exit
fi
rm -f "$policy" && printf '#!/bin/sh\n%s\nexit %s\n' "$mark" "$code" >"$policy" && chmod 755 "$policy" && "$@"
status=$?
restore || exit
exit "$status"
