# shellcheck shell=sh
set -e
# Writing through a link keeps the link.
[ ! -L "$FILE" ] || FILE=$(readlink -f "$FILE")
mkdir -p "${FILE%/*}/"
new=${FILE%/*}/.${FILE##*/}.muster
trap 'rm -f "$new"' EXIT
rm -f "$new"
(umask 077 && set -C && cat >"$new")
[ ! -e "$FILE" ] || chown "$(stat -c %u:%g "$FILE")" "$new"
chmod "$MODE" "$new"
[ -z "$RESTORABLE" ] || keep_original "$FILE" "$new"
# A mount point, as /etc/hosts is in a container, can only be written in place.
mv -f "$new" "$FILE" || { grep -qF " $FILE " /proc/mounts && cat "$new" >"$FILE"; }
relabel "$FILE"
