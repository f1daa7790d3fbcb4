# shellcheck shell=sh
# Prints chunk number $3, counted from 0, of the file "$1". Each chunk has $2 bytes.
if [ -s "$1" ]; then
  dd if="$1" bs="$2" skip="$3" count=1 2>/dev/null || fail "cannot read $1"
else
  # A file in /proc has no size, and gives dd only a page for each read.
  [ -r "$1" ] || fail "cannot read $1"
  tail -c "+$(($2 * $3 + 1))" <"$1" | head -c "$2"
fi
