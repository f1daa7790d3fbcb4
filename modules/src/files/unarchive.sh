# shellcheck shell=sh disable=SC2154
# Unpacks ARCHIVE into DEST unless all of it is already there. The arguments are passed to tar or
# unzip; for unzip, the first OPTION_COUNT of them go before the archive's name. DIFFERENCES matches
# the lines of GNU tar's comparison that count as a change.
case $ARCHIVE in /*) ;; *) ARCHIVE=$PWD/$ARCHIVE ;; esac
if [ "$KIND" = zip ]; then
  need unzip
  unpack() {
    into=$1
    shift
    position=0
    for word in "$@" -d "$into"; do
      [ "$position" != 0 ] || set --
      [ "$position" != "$OPTION_COUNT" ] || set -- "$@" "$ARCHIVE"
      set -- "$@" "$word"
      position=$((position + 1))
    done
    unzip -o "$@" </dev/null
  }
else
  need tar
  unpack() { into=$1; shift; tar -x -C "$into" -f "$ARCHIVE" "$@"; }
fi

# Whether the file "$1" of the trial copy is in DEST as unpacking would leave it.
is_unpacked() {
  if [ -L "$trial/$1" ]; then
    [ "$(readlink "$trial/$1")" = "$(readlink "$DEST/$1")" ]
  elif [ -d "$trial/$1" ]; then
    [ -d "$DEST/$1" ]
  else
    cmp -s "$trial/$1" "$DEST/$1" &&
      [ "$(stat -c "$STAT_FORMAT" "$trial/$1")" = "$(stat -c "$STAT_FORMAT" "$DEST/$1")" ]
  fi
}

if [ "$KIND" = tar ] && tar --version 2>/dev/null | grep -q 'GNU tar'; then
  set -- ${OWNER:+"--owner=+$OWNER"} ${GROUP:+"--group=+$GROUP"} "$@"
  run_tar() { tar --show-transformed-names --quoting-style=literal -C "$DEST" -f "$ARCHIVE" "$@"; }
  field files
  # Decompressing is what takes time, so one pass both lists and compares: a block number marks each
  # name.
  if compared=$(run_tar --diff --verbose --block-number "$@" 2>&1) || [ $? = 1 ]; then
    printf '%s\n' "$compared" | sed -n '/^block [0-9]*: \*\* .* \*\*$/d; s/^block [0-9]*: //p'
  else
    run_tar --list "$@" || exit
  fi
  # A folder whose whole name is stripped is reported as missing, with no name.
  printf '%s\n' "$compared" | grep -avE '^(tar: : |block [0-9]*: )' | grep -qE "$DIFFERENCES" || exit 0
else
  # Only GNU tar can compare an archive with a folder, so a trial copy is unpacked and compared.
  trial=$(mktemp -d "$DEST/.muster-XXXXXX") || exit
  trap 'chmod -R u+rwx "$trial"; rm -rf "$trial"' EXIT
  unpack "$trial" "$@" >/dev/null || exit
  names=$(cd "$trial" && find . -mindepth 1 -type d | sed 's,^\./,,; s,$,/,' && find . ! -type d | sed 's,^\./,,')
  listed=$names
  if [ "$KIND" = zip ] && unzip -v 2>&1 | grep -q Info-ZIP; then
    # Ansible goes by the archive's own list, whatever the options make of it.
    listed=$(shift "$OPTION_COUNT"; unzip -Z1 "$ARCHIVE" "$@" 2>/dev/null) || listed=$names
  elif [ "$KIND" = zip ]; then
    # BusyBox's unzip does not give files the times that they have in the archive.
    [ -z "$KEEP_NEWER" ] || fail "keep_newer needs Info-ZIP's unzip"
    STAT_FORMAT=%s${STAT_FORMAT#%Y}
  fi
  differs=
  is_excluding=
  for word; do [ "$word" != -x ] || is_excluding=yes; done
  field files
  while IFS= read -r name; do
    # shellcheck disable=SC3013 # dash and BusyBox have it
    if [ "$KIND" = zip ] && [ -n "$KEEP_NEWER" ] && [ -f "$DEST/$name" ] && [ "$DEST/$name" -nt "$trial/$name" ]; then
      [ -n "$is_excluding" ] || set -- "$@" -x
      is_excluding=yes
      set -- "$@" "$(printf %s "$name" | sed 's/[[*?\\]/\\&/g')"
      continue
    fi
    printf '%s\n' "$name"
    name=${name%/}
    if ! { [ -e "$trial/$name" ] || [ -L "$trial/$name" ]; } || ! is_unpacked "$name"; then differs=yes; fi
  done <<END
$listed
END
  [ -n "$differs" ] || exit 0
fi
[ "$KIND" = zip ] || [ -z "$KEEP_NEWER" ] || set -- --keep-newer-files "$@"
field out
{ errors=$(unpack "$DEST" "$@" 2>&1 >&3); } 3>&1 || fail "$errors"
field err
[ -z "$errors" ] || printf '%s\n' "$errors"
field changed
