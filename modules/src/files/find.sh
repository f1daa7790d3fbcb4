# shellcheck shell=sh disable=SC2154
# Tells the time, how much is in the folder "$1" down to COUNTED levels,
# and which folders down to ENTERED levels cannot be read.
[ -d "$1" ] || exit 0
field now
date +%s
field count
find ${FOLLOW:+-L} "$1" -mindepth 1 -maxdepth "$COUNTED" -print0 | tr -cd '\0' | wc -c
[ "$(id -u)" != 0 ] || exit 0
field closed
# shellcheck disable=SC2016
find ${FOLLOW:+-L} "$1" -maxdepth "$ENTERED" -type d \
  -exec sh -c 'for path; do [ -r "$path" ] || printf "%s\n" "$path"; done' sh {} +
exit 0
