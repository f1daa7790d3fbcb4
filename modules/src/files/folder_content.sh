# shellcheck shell=sh disable=SC2016
# Prints each path below the folder "$1", after `d` for a folder or a link to one, or else after
# `f`. A null byte ends each. The root folder is never removed, so it is not listed either.
[ "$(cd -P "$1" && pwd)" != / ] || exit 0
find "$1" -mindepth 1 -exec sh -c '
  for path; do
    if [ -d "$path" ]; then printf "d%s\0" "$path"; else printf "f%s\0" "$path"; fi
  done' sh {} +
