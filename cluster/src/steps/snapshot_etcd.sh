# shellcheck shell=sh disable=SC2154 # it follows etcdctl.sh
umask 077
folder=/var/backups/$UNIT-$(date +%Y-%m-%d_%H:%M:%S)
if [ -n "$TEMPORARY" ]; then
  # A temporary snapshot is named after the shell that made it, so one that a killed run left is known.
  folder=$TEMPORARY-$UNIT-$$
  for old in "$TEMPORARY"-*; do [ -d "/proc/${old##*-}" ] || rm -rf "$old"; done
fi
mkdir -p /var/backups || exit
# The snapshot may be on etcd's own disk, which it must not fill.
size=$(du -k "$(setting data-dir ETCD_DATA_DIR)/member/snap/db" 2>/dev/null | cut -f1)
free=$(($(stat -f -c '%a * %S' /var/backups) / 1024))
[ "$free" -ge $((${size:-0} * 3)) ] ||
  fail "/var/backups has $free kB free, less than three times the database's $size kB"
mkdir -p "$folder" && etcdctl_at "$local_url" snapshot save "$folder/snapshot.db" >&2 || exit
field path; echo "$folder/snapshot.db"
[ -n "$TEMPORARY" ] || exit 0

# etcd ends a snapshot with the SHA-256 of all before it, and its tool checks the database's pages.
stored=$(tail -c 32 "$folder/snapshot.db" | od -An -v -tx1 | tr -d ' \n')
[ "$(head -c -32 "$folder/snapshot.db" | digest sha256 /dev/stdin)" = "$stored" ] || fail "the snapshot is damaged"
tool=$(command -v etcdutl || command -v etcdctl)
field status
# From 3.6 only etcdutl reads a snapshot, and an image may lack it. The member's revision then stands in.
if "$tool" snapshot --help 2>&1 | grep -q '^[[:space:]]*\(snapshot \)\?status'; then
  env -i "$tool" snapshot status "$folder/snapshot.db" -w json
else
  etcdctl_at "$local_url" endpoint status -w json | grep -o '"revision":[0-9]*' | sed 's/.*/{&}/'
fi
