# shellcheck shell=sh
[ -e "$FILE" ] || exit 0
[ -f "$FILE" ] || fail "$FILE is not a regular file"
field mode; stat -L -c %a "$FILE"
field content; cat "$FILE"
