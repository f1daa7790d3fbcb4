# shellcheck shell=sh
# A record for each restorable file that muster has written. It holds the file's `path`, its
# `original` if there was one, the digests of all its `known` versions, and `edited` once somebody
# else has changed it. The folder's name ends in the version of this format.
ORIGINALS=/var/lib/muster/originals-1
version_of() { if [ -f "$1" ]; then sha256sum <"$1" | cut -c1-64; else echo absent; fi; }
is_known() { grep -qx "$(version_of "$2")" "$1/known"; }
# keep_original FILE NEW: called before NEW replaces FILE.
keep_original() {
  record=$ORIGINALS/$(printf %s "$1" | sha256sum | cut -c1-32)
  if [ -s "$record/known" ]; then
    is_known "$record" "$1" || : >"$record/edited"
  else
    mkdir -p "$record"
    chmod 700 $ORIGINALS
    printf %s "$1" >"$record/path"
    [ ! -f "$1" ] || cp -p "$1" "$record/original"
    version_of "$1" >"$record/known"
  fi
  version_of "$2" >>"$record/known"
}
# restore_original RECORD FILE: returns 1, and leaves the file alone, if somebody else has changed
# it.
restore_original() {
  [ -s "$1/known" ] || return 0
  if [ -e "$1/edited" ] || ! is_known "$1" "$2"; then return 1; fi
  if [ ! -e "$1/original" ]; then
    rm -f "$2"
    return 0
  fi
  new=${2%/*}/.${2##*/}.muster
  cp -p "$1/original" "$new" || fail "cannot restore $2"
  # A mount point can only be written in place.
  mv -f "$new" "$2" 2>/dev/null || { cat "$new" >"$2" && rm "$new"; } || fail "cannot restore $2"
  relabel "$2"
}
