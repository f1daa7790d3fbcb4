# shellcheck shell=sh
# Takes PATH TYPE SIZE COMMENT, and makes a key pair there. A file that it replaces passes on its owner and mode.
set -e
need ssh-keygen
folder=$(mktemp -d "$1.XXXXXX")
trap 'rm -rf "$folder"' EXIT
ssh-keygen -q -N '' -t "$2" -b "$3" -C "$4" -f "$folder/key" </dev/null
for ending in '' .pub; do
  if [ -e "$1$ending" ]; then
    chown "$(stat -Lc %u:%g "$1$ending")" "$folder/key$ending"
    chmod "$(stat -Lc %a "$1$ending")" "$folder/key$ending"
  fi
  mv -f "$folder/key$ending" "$1$ending"
done
