# shellcheck shell=sh
set -e
mkdir -p "$FOLDER"
chmod 755 "$@"
# The stage may be on another file system, where a move is a copy.
trap 'rm -rf "$LANDING"' EXIT
rm -rf "$LANDING"
mkdir -m 700 "$LANDING"
mv -t "$LANDING" "$@"
for program; do
  shift
  set -- "$@" "$LANDING/${program##*/}"
done
if [ -n "$REPLACE" ]; then mv -f -t "$FOLDER" "$@"; else
  for program; do [ -e "$FOLDER/${program##*/}" ] || mv "$program" "$FOLDER"; done
fi
relabel -R "$FOLDER"
