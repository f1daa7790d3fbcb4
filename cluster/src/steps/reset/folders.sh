# shellcheck shell=sh
# Deleting folders without ever deleting what is on a mounted volume.

# mounts QUESTION PATH: prints mount points as the kernel escapes them, the newest first.
#   at       those that are PATH
#   within   those that are PATH or lie under it
#   exposing those elsewhere that show something under PATH, through a bind mount
# The kernel writes a space, tab, newline or backslash as a backslash and three octal digits.
mounts() {
  QUESTION=$1 TOP=$2 awk -F '[ ]' '
    function decode(text,   plain, at, code) {
      plain = ""
      while ((at = index(text, "\\")) > 0) {
        code = substr(text, at + 1, 1) * 64 + substr(text, at + 2, 1) * 8 + substr(text, at + 3, 1)
        plain = plain substr(text, 1, at - 1) sprintf("%c", code)
        text = substr(text, at + 4)
      }
      return plain text == "/" ? "" : plain text
    }
    function within(path, folder) { return index(path "/", folder "/") == 1 }
    { device[NR] = $3; source[NR] = decode($4); point[NR] = decode($5); escaped[NR] = $5 }
    END {
      if (NR == 0) exit 1
      top = ENVIRON["TOP"]
      for (i = 1; i <= NR; i++)
        if (within(top, point[i]) && length(point[i]) >= length(point[holder])) holder = i
      on_disk = source[holder] substr(top, length(point[holder]) + 1)
      for (i = NR; i > 0; i--) {
        is["at"] = point[i] == top
        is["within"] = within(point[i], top)
        is["exposing"] = device[i] == device[holder] && source[i] != on_disk && within(source[i], on_disk) &&
          source[i] !~ /\/\/deleted$/
        if (is[ENVIRON["QUESTION"]]) print escaped[i]
      }
    }' /proc/self/mountinfo
}

# for_each_mount ESCAPED_POINTS COMMAND...
for_each_mount() {
  points=$1
  shift
  printf '%s\n' "$points" | sed 's/\\/\\0/g' | while IFS= read -r point; do
    # The dot keeps a newline at the end of the name.
    point=$(printf '%b.' "$point")
    "$@" "${point%.}" </dev/null 2>/dev/null
  done
}

first_mount() { printf %b "$(printf '%s\n' "$1" | sed 's/\\/\\0/g; q')"; }

# Unmounting may uncover another mount at the same point, which must be made a slave like the first.
unmount_one() { umount "$1"; mount --make-rslave "$1"; }

# Unmounts everything at or under a path, which must not contain a symbolic link. If that fails, the
# reset stops.
unmount_all() {
  before=
  while :; do
    left=$(mounts within "$1") || fail "cannot read the mount table, so $1 is kept"
    [ -n "$left" ] || break
    [ "$left" != "$before" ] || fail "$(first_mount "$left") cannot be unmounted, so $1 is kept"
    # The mounts are made slaves first. Otherwise unmounting a mount inside a volume would also
    # unmount the host's own copy of it.
    for_each_mount "$left" mount --make-rslave
    for_each_mount "$left" unmount_one
    before=$left
  done
  left=$(mounts exposing "$1") || fail "cannot read the mount table, so $1 is kept"
  [ -z "$left" ] || fail "a part of $1 is mounted at $(first_mount "$left"), so it is kept; unmount that"
}

# delete_entry FOLDER NAME: deletes NAME from FOLDER. If NAME is a symbolic link, it is not
# followed.
delete_entry() {
  cd -P "$1" || fail "cannot enter $1"
  entry=${PWD%/}/$2
  cd /
  if [ -d "$entry" ] && [ ! -L "$entry" ]; then
    unmount_all "$entry"
    find "$entry" -delete
  else
    rm -f "$entry"
  fi || fail "cannot delete $entry"
}

# delete_matching FOLDER PATTERN...
delete_matching() {
  parent=$1
  shift
  for pattern; do
    for match in "$parent"/$pattern; do
      if [ -e "$match" ] || [ -L "$match" ]; then delete_entry "$parent" "${match##*/}"; fi
    done
  done
}

# delete_folder FOLDER PATTERN...: deletes the folder, unless it is a mount point or a symbolic
# link, which may be shared with other data. Such a folder is kept, and only the entries that match
# the patterns are deleted: those that its program creates.
delete_folder() {
  [ -d "$1" ] || return 0
  cd -P "$1" || fail "cannot enter $1"
  mounted=$(mounts at "${PWD%/}") || fail "cannot read the mount table, so $1 is kept"
  cd /
  if [ -L "$1" ] || [ -n "$mounted" ]; then delete_matching "$@"; else delete_entry "${1%/*}/" "${1##*/}"; fi
}
