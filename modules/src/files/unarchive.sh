# shellcheck shell=sh disable=SC2154
# Unpacks ARCHIVE into DEST unless all of it is there. The arguments are for the unpacker. SIGNS
# matches the lines of GNU tar's comparison that count.
case $ARCHIVE in /*) ;; *) ARCHIVE=$PWD/$ARCHIVE ;; esac
if [ "$KIND" = zip ]; then
  need unzip
  unpack() { into=$1; shift; unzip -qo "$ARCHIVE" "$@" -d "$into"; }
else
  need tar
  unpack() { into=$1; shift; tar -x -C "$into" -f "$ARCHIVE" "$@"; }
fi
if [ "$KIND" = tar ] && tar --version 2>/dev/null | grep -q 'GNU tar'; then
  read_through() { tar --show-transformed-names --quoting-style=literal -C "$DEST" -f "$ARCHIVE" "$@"; }
  field files
  # Decompressing is what takes time, so one pass both lists and compares: a block number marks each name.
  if compared=$(read_through --diff --verbose --block-number "$@" 2>&1) || [ $? = 1 ]; then
    printf '%s\n' "$compared" | sed -n '/^block [0-9]*: \*\* .* \*\*$/d; s/^block [0-9]*: //p'
  else
    read_through --list "$@" || exit
  fi
  # A folder whose whole name is stripped is reported as missing, with no name.
  printf '%s\n' "$compared" | grep -avE '^(tar: : |block [0-9]*: )' | grep -qE "$SIGNS" || exit 0
else
  # Nothing else can compare, so a trial copy is compared instead.
  trial=$(mktemp -d "$DEST/.muster-XXXXXX") || exit
  trap 'chmod -R u+rwx "$trial"; rm -rf "$trial"' EXIT
  unpack "$trial" "$@" >&2 || exit
  field files
  (cd "$trial" && find . -mindepth 1 -type d | sed 's,^\./,,; s,$,/,' && find . ! -type d | sed 's,^\./,,')
  differs() {
    (cd "$trial" && find . -mindepth 1) | while IFS= read -r name; do
      if [ -L "$trial/$name" ]; then
        [ "$(readlink "$trial/$name")" = "$(readlink "$DEST/$name")" ]
      elif [ -d "$trial/$name" ]; then
        [ -d "$DEST/$name" ]
      else
        cmp -s "$trial/$name" "$DEST/$name" &&
          { [ -z "$OWN_MODES" ] || [ "$(stat -c %a "$trial/$name")" = "$(stat -c %a "$DEST/$name")" ]; }
      fi || echo "$name"
    done
  }
  [ -n "$(differs)" ] || exit 0
fi
unpack "$DEST" ${KEEP:+"$KEEP"} "$@" >&2 || exit
field changed
