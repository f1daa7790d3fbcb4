# shellcheck shell=sh disable=SC3013
# Prints what is mounted. The arguments are a mount point and the source that is wanted there.
field real_path; readlink -f "$1"
field devices; stat -L -c %d "$1" "$(dirname "$1")"
[ ! "$1" -ef "$2" ] || field shows_src
field mounts; cat /proc/self/mounts
