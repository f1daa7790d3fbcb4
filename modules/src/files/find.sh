# shellcheck shell=sh disable=SC2154
# Prints the current time, the number of entries in the folder "$1" down to COUNTED levels, and the
# folders down to ENTERED levels that cannot be read.
[ -d "$1" ] || exit 0
field now
date +%s
field count
find ${FOLLOW:+-L} "$1" -mindepth 1 -maxdepth "$COUNTED" -print0 | tr -cd '\0' | wc -c
[ "$(id -u)" != 0 ] || exit 0
field unreadable
# shellcheck disable=SC2016
find ${FOLLOW:+-L} "$1" -maxdepth "$ENTERED" -type d \
  -exec sh -c 'for path; do [ -r "$path" ] || printf "%s\n" "$path"; done' sh {} +
exit 0
