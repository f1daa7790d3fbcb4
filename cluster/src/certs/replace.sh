# shellcheck shell=sh
# Puts CERTIFICATE in place of the first one in FILE. The rest, which may be a key, stays on the host.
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
  awk '/BEGIN CERTIFICATE/ && !seen { within = 1; seen = 1 } !within { print } /END CERTIFICATE/ { within = 0 }' "$FILE"
fi >"$new"
sync "$new"
# A network plugin's copy is a hard link, which a rename would leave behind.
if [ "$(stat -c %h "$FILE")" -gt 1 ]; then cat "$new" >"$FILE"; else mv -f "$new" "$FILE"; fi
relabel "$FILE"
