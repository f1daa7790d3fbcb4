# shellcheck shell=sh
set -e
mkdir -p "$FOLDER"
chmod 755 "$@"
# The stage may be on another file system, where a move is a copy.
trap 'rm -rf "$TEMP_FOLDER"' EXIT
rm -rf "$TEMP_FOLDER"
mkdir -m 700 "$TEMP_FOLDER"
mv -t "$TEMP_FOLDER" "$@"
for binary; do
  shift
  set -- "$@" "$TEMP_FOLDER/${binary##*/}"
done
if [ -n "$REPLACE" ]; then mv -f -t "$FOLDER" "$@"; else
  for binary; do [ -e "$FOLDER/${binary##*/}" ] || mv "$binary" "$FOLDER"; done
fi
relabel -R "$FOLDER"
