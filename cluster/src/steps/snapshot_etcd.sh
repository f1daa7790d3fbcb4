# shellcheck shell=sh disable=SC2154 # it follows etcdctl.sh
umask 077
folder=/var/backups/$UNIT-$(date +%Y-%m-%d_%H:%M:%S)
mkdir -p "$folder" && etcdctl_at "$local_url" snapshot save "$folder/snapshot.db" >&2 || exit
field path; echo "$folder/snapshot.db"
