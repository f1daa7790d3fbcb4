# shellcheck shell=sh
# Prints where jobs are kept: in the home folder, unless that cannot be written.
folder=${HOME:-/nonexistent}/.ansible_async
if ! [ -w "$folder" ] && ! [ -w "${folder%/*}" ]; then
  folder=/var/tmp/.ansible_async-$(id -u)
  mkdir -m 700 "$folder" 2>/dev/null
  # shellcheck disable=SC3067 # dash and BusyBox have it
  if [ -L "$folder" ] || ! [ -O "$folder" ]; then
    fail "neither the home folder nor $folder can hold jobs; set ansible_async_dir"
  fi
fi
field folder
echo "$folder"
