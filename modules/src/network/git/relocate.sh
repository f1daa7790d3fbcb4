# shellcheck shell=sh disable=SC2154
# Moves the repository of the checkout DEST from OLD to NEW.
[ ! -e "$NEW" ] || fail "Separate-git-dir path $NEW already exists."
[ -z "$UMASK" ] || umask "$UMASK"
mkdir -p "$(dirname "$NEW")" && mv "$OLD" "$NEW" || exit
printf 'gitdir: %s' "$NEW" >"$DEST/.git" || { rm -f "$DEST/.git"; mv "$NEW" "$OLD"; exit 1; }
