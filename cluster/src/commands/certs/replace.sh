# shellcheck shell=sh
# Replaces the first certificate in FILE with CERTIFICATE. The rest of the file, which may hold a
# key, never leaves the host.
set -e
FILE=$(readlink -f "$FILE")
new=${FILE%/*}/.${FILE##*/}.muster
trap 'rm -f "$new"' EXIT
rm -f "$new"
cp -p "$FILE" "$new"
if [ -n "$IN_KUBECONFIG" ]; then
  sed "s,\(client-certificate-data:\).*,\1 $CERTIFICATE," "$FILE"
else
  printf %s "$CERTIFICATE"
  awk '
    /BEGIN CERTIFICATE/ && !seen { within = 1; seen = 1 }
    !within { print }
    /END CERTIFICATE/ { within = 0 }' "$FILE"
fi >"$new"
sync "$new"
# Overwrite a file with hard links in place. A network plugin's copy is such a link, and after a
# rename it would keep the old content.
if [ "$(stat -c %h "$FILE")" -gt 1 ]; then cat "$new" >"$FILE"; else mv -f "$new" "$FILE"; fi
relabel "$FILE"
