# shellcheck shell=sh
# The arguments are the subsets between spaces, the folder of local facts, and the seconds that
# a mount may take to answer. Starting programs is the cost, so one grep reads all the files.
_m_wanted=$1 _m_local=$2 _m_seconds=$3
field() { printf '\036field %s\n' "$1"; }
has() { command -v "$1" >/dev/null 2>&1; }
wants() { case $_m_wanted in *" $1 "*) ;; *) false ;; esac; }
exec 2>/dev/null
if wants env; then field env; env -0; fi
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin:/usr/bin:/bin"
field programs
for name in apt-get dnf5 dnf yum zypper pacman apk emerge; do ! has "$name" || echo "$name"; done
field marks
for path in /run/systemd/system /sbin/openrc /etc/init.d /sys/kernel/security/apparmor /run/ostree-booted /.dockerenv \
  /run/.containerenv /proc/xen /dev/kvm; do
  [ ! -e "$path" ] || echo "$path"
done
# shellcheck disable=SC3013 # dash and BusyBox have -ef
[ ! -e /proc/1/root/. ] || [ / -ef /proc/1/root/. ] || field chroot
read -r node </proc/sys/kernel/hostname
if wants platform; then
  field machine; uname -m
  field address; ! has getent || getent ahosts "$node"
fi
if wants python && has python3; then field python; command -v python3; python3 -V; fi
if wants date_time; then field date; date '+%s %z %Z %N'; fi
if wants user; then field user; user=${LOGNAME:-${USER:-$(id -un)}}; getent passwd "$user" || grep "^$user:" /etc/passwd; fi
set -- /etc/os-release /usr/lib/os-release /etc/debian_version /etc/lsb-release /etc/redhat-release /etc/machine-id /etc/hosts \
  /etc/resolv.conf /etc/ssh/ssh_host_*_key.pub /etc/selinux/config /sys/fs/selinux/enforce /sys/fs/selinux/policyvers \
  /proc/sys/kernel/ostype /proc/sys/kernel/osrelease /proc/sys/kernel/version /proc/sys/kernel/hostname \
  /proc/sys/crypto/fips_enabled /proc/cmdline /proc/1/comm /proc/self/status /proc/loadavg
if wants hardware || wants virtual; then
  set -- "$@" /proc/cpuinfo /proc/1/cgroup /proc/modules /run/systemd/container
  for path in /sys/class/dmi/id/[bcps]*_*; do set -- "$@" "$path"; done
fi
if wants hardware; then
  set -- "$@" /proc/meminfo /proc/uptime /proc/mounts /sys/block/*/size /sys/block/*/removable /sys/block/*/device/model \
    /sys/block/*/device/vendor /sys/block/*/queue/rotational /sys/block/*/queue/logical_block_size /sys/block/*/*/start /sys/block/*/*[0-9]/size \
    /sys/block/*/queue/scheduler /sys/block/*/queue/discard_granularity /sys/block/*/dm/name
  field holders; echo /sys/block/*/holders/* /sys/block/*/*[0-9]/holders/*
  field disks
  for path in /dev/disk/by-uuid/*; do [ ! -L "$path" ] || { stat -c %N /dev/disk/by-uuid/*; break; }; done
  field space
  # A file server that is gone must not hold up the run.
  while read -r device point _; do
    case $device in /* | *:/*) case $point in *\\*) ;; *) echo "$point" ;; esac ;; esac
  done </proc/mounts | {
    set --
    while read -r point; do set -- "$@" "$point"; done
    [ $# = 0 ] || timeout "$_m_seconds" stat -f -c '%n %S %b %a %c %d' "$@"
  }
fi
if wants network; then
  for name in address mtu type operstate flags speed uevent; do set -- "$@" /sys/class/net/*/"$name"; done
  field addresses; ip -o address
  # Asking for a route sends nothing.
  field route4; ip -4 route get 8.8.8.8
  field route6; ip -6 route get 2404:6800:400a:800::1012
fi
field files; grep -Hs '' "$@"
if wants local; then
  for path in "$_m_local"/*.fact; do
    [ -f "$path" ] || continue
    field "local ${path##*/}"
    if [ -x "$path" ]; then "$path" </dev/null; else cat "$path"; fi
  done
fi
exit 0
