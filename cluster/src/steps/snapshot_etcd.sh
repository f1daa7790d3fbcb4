# shellcheck shell=sh disable=SC2154 # it follows etcdctl.sh
umask 077
folder=/var/backups/$UNIT-$(date +%Y-%m-%d_%H:%M:%S)
mkdir -p /var/backups || exit
# The snapshot may be on etcd's own disk, which it must not fill.
size=$(du -k "$(setting data-dir ETCD_DATA_DIR)/member/snap/db" 2>/dev/null | cut -f1)
free=$(($(stat -f -c '%a * %S' /var/backups) / 1024))
[ "$free" -ge $((${size:-0} * 3)) ] ||
  fail "/var/backups has $free kB free, less than three times the database's $size kB"
mkdir -p "$folder" && etcdctl_at "$local_url" snapshot save "$folder/snapshot.db" >&2 || exit
field path; echo "$folder/snapshot.db"
