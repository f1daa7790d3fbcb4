# shellcheck shell=sh
# Runs a program while the file "$1" is a policy that exits with "$2". The other arguments are the program's.
policy=$1
aside=$1.before-muster
code=$2
shift 2
mark='# Written by muster, for as long as one apt task runs.'
exists() { [ -e "$1" ] || [ -L "$1" ]; }
is_ours() { grep -qsxF "$mark" "$policy"; }
restore() {
  if exists "$aside"; then
    mv -f "$aside" "$policy"
  elif is_ours; then
    rm -f "$policy"
  fi
}

# After a loss of power, the host's own policy is already aside, and the one in its place is ours.
if exists "$policy" && ! exists "$aside" && ! is_ours; then
  mv "$policy" "$aside" || exit
fi
rm -f "$policy" && printf '#!/bin/sh\n%s\nexit %s\n' "$mark" "$code" >"$policy" && chmod 755 "$policy" && "$@"
status=$?
restore || exit
exit "$status"
