# shellcheck shell=bash
# Overlay layers on the hosts' disk, for kinds of host that are built on first use.

# in_layer DIR LOWER COMMAND...: runs a command in a chroot of LOWER (trees, topmost first, joined by colons).
# Its changes go to DIR/upper, and it sees DIR as /mnt.
in_layer() {
  mkdir -p "$1"/{upper,work,root}
  # The mounts are private, so that even a killed build leaves none.
  # shellcheck disable=SC2016 # the inner shell expands them
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive unshare --mount sh -ec '
    mount -t overlay overlay -o "lowerdir=$2,upperdir=$1/upper,workdir=$1/work,index=off" "$1/root"
    mount --rbind "$1" "$1/root/mnt"
    mount -t proc proc "$1/root/proc"
    root=$1/root; shift 2
    exec chroot "$root" "$@"' - "$@"
}

# install_layer DIR PACKAGE...: makes DIR/upper, which adds the packages to the hosts' disk.
install_layer() {
  fetch_debs "$1/debs" "${@:2}"
  # apt-get installs the packages in dependency order. It needs no source, since they are already downloaded.
  in_layer "$1" "$BUILD/base" sh -ec '
    printf "#!/bin/sh\nexit 101\n" >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    apt-get install -qq -y --no-install-recommends -o DPkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=false \
      /mnt/debs/*.deb
    rm /usr/sbin/policy-rc.d'
  rm -r "$1/debs"
}

# merge_usr DIR: moves DIR's bin, sbin and lib into DIR/usr. Otherwise the /lib of packages unpacked in a layer would
# hide the disk's link from /lib to /usr/lib.
merge_usr() {
  local dir
  for dir in bin sbin lib; do
    [[ -d $1/$dir ]] || continue
    cp -a "$1/$dir" "$1/usr/"
    rm -r "${1:?}/$dir"
  done
}
