# shellcheck shell=sh disable=SC2154
# Replaces DEST with SOURCE, or with SIZE bytes of stdin. The arguments are a validation command
# that must accept the new file; the text of NEW in them stands for its path. Nobody else can read
# the new file until it is renamed.
case ${BY_ENVIRONMENT:+${ANSIBLE_UNSAFE_WRITES:-}} in
  1 | [Yy] | [Yy][Ee][Ss] | [Tt] | [Tt][Rr][Uu][Ee] | [Oo][Nn]) IN_PLACE=yes ;;
esac
work=$(mktemp -d "$FOLDER/.muster-XXXXXX" 2>/dev/null) || { [ -n "$IN_PLACE" ] && work=$(mktemp -d); } ||
  fail "Destination $FOLDER not writable"
trap 'rm -rf "$work"' EXIT
# Older uutils' mktemp drops the bit that gives a new file its folder's group.
if [ -g "${work%/*}" ] && [ ! -g "$work" ]; then chmod g+s "$work"; fi
new=$work/${DEST##*/}
if [ -n "$SOURCE" ]; then
  cat "$SOURCE" >"$new" || exit
else
  cat >"$new" || exit
  [ "$(wc -c <"$new")" -eq "$SIZE" ] || fail "only part of $DEST arrived; it is left as it was"
fi
if [ -n "$OLD_OWNER" ]; then
  # GNU's cp also carries over access lists and the SELinux context.
  cp --attributes-only --preserve=all "$DEST" "$new" 2>/dev/null && touch "$new"
  chown "$OLD_OWNER" "$new" 2>/dev/null
fi
if [ -n "$LIKE_SOURCE" ]; then
  cp --attributes-only --preserve=mode,xattr "$SOURCE" "$new" 2>/dev/null
  touch -r "$SOURCE" "$new" || exit
fi
# A set-id bit that the task does not ask for must not pass to another owner, so chown gets to clear
# it.
if [ -n "$INHERITS_SET_ID" ]; then
  chmod "$MODE" "$new" || exit
  owners=$(stat -c %u:%g "$new")
fi
[ -z "$OWNER" ] || chown -- "$OWNER" "$new" || exit
[ -z "$INHERITS_SET_ID" ] || [ "$owners" = "$(stat -c %u:%g "$new")" ] || MODE=
[ -z "$MODE" ] || chmod "$MODE" "$new" || exit
if [ $# != 0 ]; then
  # The command may drop its privileges or change its folder, so it needs access and an absolute
  # path.
  chmod 711 "$work"
  case $new in /*) ;; *) new=$PWD/$new ;; esac
  for word; do
    shift
    case $word in *"$NEW"*) word=${word%%"$NEW"*}$new${word#*"$NEW"} ;; esac
    set -- "$@" "$word"
  done
  field validator_output
  "$@" </dev/null || { status=$?; field invalid; echo "$status"; exit 0; }
fi
if [ -n "$BACKUP" ] && [ -e "$DEST" ]; then
  backup=$DEST.$$.$(date +%Y-%m-%d@%H:%M:%S)~
  number=$$
  while [ -e "$backup" ]; do number=$((number + 1)) backup=$DEST.$number.${backup##*.}; done
  cp -p "$DEST" "$backup" || exit
  field backup; printf %s "$backup"
fi
# The new file is synced first, or a crash soon after the rename could leave it empty.
[ ! -e "$DEST" ] || sync "$new" 2>/dev/null
# A link to a folder is removed first, because mv would move the file into that folder.
if [ -L "$DEST" ] && [ -d "$DEST" ]; then rm -f "$DEST" || exit; fi
if [ -z "$IN_PLACE" ]; then
  mv -f "$new" "$DEST" || exit
elif ! { [ "${work%/*}" = "$FOLDER" ] && mv -f "$new" "$DEST" 2>/dev/null; }; then
  cat "$new" >"$DEST" || exit
  field overwritten
fi
if [ -z "$OLD_OWNER" ] && [ -e /sys/fs/selinux/enforce ] && has restorecon; then restorecon "$DEST"; fi
inspect "$DEST"
