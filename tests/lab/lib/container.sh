# shellcheck shell=bash
# Hosts that are systemd-nspawn containers, each on an overlay of the shared disk.

container_create() {
  local dir=$STATE/hosts/$1 unit
  mkdir -p "$dir"/{work,root,containerd}
  case ${LAB_FAMILY:-debian} in
    debian) echo "$BUILD/base" >"$dir/lower" ;;
    redhat) redhat_create "$1" ;;
    dnf5) dnf5_create "$1" ;;
    packages) packages_create "$1" ;;
    facts) facts_create "$1" ;;
    ansible) ansible_create "$1" ;;
    roles) roles_create "$1" ;;
    hardening) hardening_create "$1" ;;
    uutils) uutils_create forky "$1" ;;
    uutils-old) uutils_create trixie "$1" ;;
    tools | logins | busybox | cloud) family_create "$LAB_FAMILY" "$1" ;;
    *) fail "there is no family '$LAB_FAMILY'; docs/lab.md lists the values of LAB_FAMILY" ;;
  esac
  [[ -n ${LAB_LIGHT:-} ]] || return 0
  # All hosts share the machine's limit on inotify instances, so a light host masks the units that use most of them.
  mkdir -p "$dir/upper/etc/systemd/system"
  for unit in console-getty.service dbus.{service,socket} systemd-logind.service \
    systemd-ask-password-{console,wall}.path; do
    ln -s /dev/null "$dir/upper/etc/systemd/system/$unit"
  done
}

container_start() {
  connect_namespace "$1" "$(lab_address "$1")"
  host_cgroups "$1" >"$STATE/hosts/$1/cgroups"
  spawn "$STATE/hosts/$1/machine" run_container "$1"
}

run_container() {
  local dir=$STATE/hosts/$1 config options
  options=(--quiet --register=no --keep-unit --console=passive
    --resolv-conf=off --timezone=off --link-journal=no --settings=no
    --machine="$NAME.$1" --hostname="$1" --directory="$dir/root" --network-namespace-path="/run/netns/$NAME.$1"
    --capability=all "--drop-capability=CAP_SYS_TIME,CAP_SYS_MODULE" --kill-signal=SIGKILL
    # containerd's overlay snapshots cannot sit on an overlay root.
    --bind="$dir/containerd:/var/lib/containerd")
  # kubeadm's preflight reads the kernel's configuration.
  config=/boot/config-$(uname -r)
  [[ ! -e $config ]] || options+=(--bind-ro="$config")
  enter_cgroups "$1"
  use_loader
  # The disk is mounted privately, so that it goes away with the host.
  # shellcheck disable=SC2016 # the inner shell expands them
  detach SYSTEMD_SECCOMP=0 SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_NSPAWN_LOCK=0 "${SCOPE[@]}" \
    unshare --mount sh -c 'mount -t overlay overlay -o "$1" "$2" && shift 2 && exec "$@"' - \
    "lowerdir=$(<"$dir/lower"),upperdir=$dir/upper,workdir=$dir/work,index=off" "$dir/root" \
    "${LOADER[@]}" "$BUILD/tools/usr/bin/systemd-nspawn" "${options[@]}" /usr/sbin/lab-init
}
