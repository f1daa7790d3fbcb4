# shellcheck shell=sh
# Mounts a FUSE file system whose server never answers, and then a tmpfs that works.
set -eu
[ -e /dev/fuse ] || mknod /dev/fuse c 10 229
mkdir /mnt/dead /mnt/later
exec 7<>/dev/fuse
mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0,allow_other server:/dead /mnt/dead
sleep 600 >/dev/null 2>&1 &
mount -t tmpfs -o size=5m /dev/later /mnt/later
