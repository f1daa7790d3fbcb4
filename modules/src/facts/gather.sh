# shellcheck shell=sh disable=SC2154
# Prints the raw data for the fact subsets in _m_subsets. The arguments are passed to the Python
# interpreter.
exec 2>/dev/null

gather_local() {
  for _m_path in "$_m_fact_path"/*.fact; do
    [ -f "$_m_path" ] || [ -L "$_m_path" ] || continue
    field "local ${_m_path##*/}"
    if [ ! -e "$_m_path" ]; then
      field "dangling ${_m_path##*/}"
    elif [ ! -f "$_m_path" ]; then
      continue
    elif [ -x "$_m_path" ]; then
      # The added dot stops $(...) from stripping the error's final newline.
      { _m_error=$("$_m_path" 2>&1 >&4 4>&-; _m_code=$?; echo .; exit "$_m_code"); } 4>&1 ||
        { _m_code=$?; field "failed ${_m_path##*/}"; printf '%s %s' "$_m_code" "${_m_error%.}"; }
    else
      cat "$_m_path"
    fi
  done
}

gather_date() {
  now=$(date '+%s %z %Z %N%n%A')
  field date
  echo "$now"
  case $now in *' UTC '*) return ;; esac
  # The zone's name in daylight saving time is its name in either January or July.
  year=31557600
  january=$((${now%% *} / year * year))
  field seasons
  date -d "@$january" '+%z %Z'
  date -d "@$((january + year / 2))" '+%z %Z'
}

gather_python() {
  while read -r candidate; do
    python=$(command -v "$candidate") || continue
    field interpreter
    printf '%s\n' "$python"
    wants python || wants platform || break
    field python
    "$python" "$@" -S -c 'import sys; print(sys.executable); print(" ".join(map(str, sys.version_info)))
print(sys.version.split()[0]); print(sys.implementation.name); import _ssl; print("ssl")' </dev/null
    break
  done
}

gather_platform() {
  field machine; uname -m
  field elf_class; od -An -j4 -N1 -tu1 /bin/sh
  has getent || return
  field host_names
  read -r node </proc/sys/kernel/hostname
  addresses=$(getent ahosts "$node") && getent hosts "${addresses%% *}"
}

gather_user() {
  login=${LOGNAME:-${USER:-${LNAME:-${USERNAME:-$(id -un)}}}}
  field login; printf '%s\n' "$login"
  field user; getent passwd "$login" || grep "^$login:" /etc/passwd || getent passwd "$(id -u)"
}

# shellcheck disable=SC3013 # dash and BusyBox have -ef
is_chroot() {
  [ -z "${debian_chroot:-}" ] || return 0
  if [ -e /proc/1/root/. ]; then
    ! [ / -ef /proc/1/root/. ]
    return
  fi
  # Only root may see the root of process 1. The top of a file system has a known inode.
  case $(stat -f -c %T /) in btrfs) top=256 ;; xfs) top=128 ;; *) top=2 ;; esac
  [ "$(stat -c %i /)" != "$top" ]
}

gather_facter() {
  for program in cfacter /opt/puppetlabs/bin/cfacter facter /opt/puppetlabs/bin/facter; do
    has "$program" || continue
    show_output facter "$program" --puppet --json || show_output facter "$program" --json
    break
  done
}

# These subsets are gathered before LC_ALL and PATH are changed, because they depend on the login's
# own environment.
if wants env; then field env; env -0; fi
if wants local; then gather_local; fi
if wants date_time; then gather_date; fi
printf '%s\n' "$_m_pythons" | gather_python "$@"
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin:/usr/bin:/bin"

field programs
for program in systemctl initctl ip findmnt lscpu; do ! has "$program" || echo "$program"; done
# shellcheck disable=SC2086 # the paths are muster's own, and have no spaces
show_existing $_m_package_managers /run/ostree-booted /usr/bin/dnf /usr/bin/microdnf /etc/arch-release \
  /etc/vmware-release /run/systemd/system /sbin/openrc /etc/init /etc/init.d /etc/dinit.d \
  /sys/kernel/security/apparmor /etc/selinux/config /lib*/libselinux.so.1 /usr/lib*/libselinux.so.1 \
  /lib/*-gnu*/libselinux.so.1 /usr/lib/*-gnu*/libselinux.so.1 /.dockerenv /.dockerinit /proc/xen /proc/vz /proc/lve \
  /proc/bc /dev/kvm
show_files /etc/*[-_]release /etc/*[-_]version /usr/lib/os-release /etc/coreos/update.conf /etc/machine-id \
  /var/lib/dbus/machine-id /etc/resolv.conf /etc/ssh/ssh_host_*_key.pub /etc/openssh/ssh_host_*_key.pub \
  /etc/ssh_host_*_key.pub /etc/selinux/config /sys/fs/selinux/enforce /sys/fs/selinux/policyvers \
  /proc/sys/kernel/ostype /proc/sys/kernel/osrelease /proc/sys/kernel/version /proc/sys/kernel/hostname \
  /proc/sys/crypto/fips_enabled /proc/cmdline /proc/1/comm /proc/self/status /proc/loadavg \
  /etc/iscsi/initiatorname.iscsi /etc/nvme/hostnqn /sys/class/fc_host/*/port_name
has getent || show_files /etc/hosts
[ ! -L /etc/products.d/baseproduct ] || show_links /etc/products.d/baseproduct
[ -d /run/systemd/system ] || show_links /sbin/init

if wants platform; then gather_platform; fi
if wants user; then gather_user; fi
if wants lsb || wants distribution; then show_output lsb lsb_release -a; fi
if wants caps; then show_output capabilities capsh --print; fi
if wants chroot && is_chroot; then field chroot; fi
if wants systemd && [ -d /run/systemd/system ]; then show_output systemd systemctl --version; fi
if wants pkg_mgr; then
  # shellcheck disable=SC3013 # dash and BusyBox have -ef
  if [ /usr/bin/dnf -ef /usr/bin/dnf5 ] || { [ ! -e /usr/bin/dnf ] && [ /usr/bin/microdnf -ef /usr/bin/dnf5 ]; }; then
    field dnf5
  fi
  [ ! -e /usr/bin/apt-get ] || show_output apt_rpm /usr/bin/rpm -q --whatprovides /usr/bin/apt-get
fi
if wants hardware || wants virtual; then
  show_files /proc/cpuinfo /proc/sysinfo /sys/hypervisor/type /sys/devices/virtual/dmi/id/[bcps]*_*
fi
if wants hardware; then gather_hardware; fi
if wants virtual; then gather_virtual; fi
if wants network && has ip; then gather_network; fi
if wants facter; then gather_facter; fi
if wants ohai; then show_output ohai ohai; fi
exit 0
