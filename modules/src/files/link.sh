# shellcheck shell=sh disable=SC2154
# Makes "$2" a link to "$1". The old one stays until the new one can be renamed over it.
new=$FOLDER/.muster-$NAME
trap 'rm -f "$new"' EXIT
ln ${SYMBOLIC:+-s} -- "$1" "$new" || exit
if [ -d "$2" ] && [ ! -L "$2" ]; then
  rmdir "$2" 2>/dev/null || fail "the directory $2 is not empty, refusing to convert it"
fi
mv -fT "$new" "$2" 2>/dev/null || { rm -f "$2" && mv "$new" "$2"; }
