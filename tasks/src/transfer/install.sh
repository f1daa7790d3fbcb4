# shellcheck shell=sh
set -e
mkdir -p "$FOLDER"
chmod 755 "$@"
# The stage may be on another file system, where a move is a copy.
landing=$FOLDER/.muster-landing
trap 'rm -rf "$landing"' EXIT
rm -rf "$landing"
mkdir -m 700 "$landing"
mv -t "$landing" "$@"
for program; do
  shift
  set -- "$@" "$landing/${program##*/}"
done
if [ -n "$REPLACE" ]; then mv -f -t "$FOLDER" "$@"; else
  for program; do [ -e "$FOLDER/${program##*/}" ] || mv "$program" "$FOLDER"; done
fi
relabel -R "$FOLDER"
