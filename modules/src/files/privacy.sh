# shellcheck shell=sh
# Prints the modes of the folder "$1" and of every folder above it.
folder=$(cd -P "$1" 2>/dev/null && pwd) || exit 0
set --
while [ -n "$folder" ]; do
  set -- "$@" "$folder"
  folder=${folder%/*}
done
modes=$(stat -c %a "$@") || exit 0
field modes
echo "$modes"
