# shellcheck shell=sh
# Prints where jobs are kept: in the home folder, unless that cannot be written.
place=${HOME:-/nonexistent}/.ansible_async
if ! [ -w "$place" ] && ! [ -w "${place%/*}" ]; then
  place=/var/tmp/.ansible_async-$(id -u)
  mkdir -m 700 "$place" 2>/dev/null
  # shellcheck disable=SC3067 # dash and BusyBox have it
  if [ -L "$place" ] || ! [ -O "$place" ]; then fail "neither the home folder nor $place can hold jobs; set ansible_async_dir"; fi
fi
field place
echo "$place"
