# shellcheck shell=sh
# Removes the arguments from PENDING, the file that lists what must be restarted. Deletes the file
# once only its format version is left.
[ $# != 0 ] && [ -e "$PENDING" ] || exit 0
rest=$(grep -vxF "$(printf '%s\n' "$@")" "$PENDING")
if [ "${rest:-1}" = 1 ]; then
  rm -f "$PENDING"
else
  printf '%s\n' "$rest" >"$PENDING.new" && mv "$PENDING.new" "$PENDING"
fi
