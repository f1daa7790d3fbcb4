# shellcheck shell=sh
# Replaces the arguments with the names of the missing packages. Each package has three arguments:
# the command or path that it provides, its deb name and its rpm name.
for MANAGER in apt-get dnf yum; do has $MANAGER && break; done
for _ in $(seq $(($# / 3))); do
  if [ "$MANAGER" = apt-get ]; then name=$2; else name=$3; fi
  case $1 in /*) [ -e "$1" ] ;; *) has "$1" ;; esac || set -- "$@" "$name"
  shift 3
done
[ $# -gt 0 ] || exit 0
# Nobody watches a first boot, and user data has little room, so apt's own wait serves.
await_lock() { :; }
