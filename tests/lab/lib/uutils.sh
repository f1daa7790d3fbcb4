# shellcheck shell=bash
# Hosts whose sudo is sudo-rs and whose coreutils are uutils, as on Ubuntu 25.10 and later.
# Ubuntu 25.10's versions lie between those of Debian 13 and Debian testing, so there is a family for each.

# build_uutils DIR: makes a layer with sudo-rs and uutils from UUTILS_SUITE, and the newer libraries that they need.
build_uutils() {
  local upper=$1/upper program
  unpack_from "$UUTILS_SUITE" "$upper" sudo-rs rust-coreutils libc6 libc-bin libsystemd0
  merge_usr "$upper"
  chmod 4755 "$upper/usr/lib/cargo/bin/sudo"
  ln -s ../lib/cargo/bin/sudo "$upper/usr/bin/sudo"
  ln -s ../lib/cargo/bin/visudo "$upper/usr/sbin/visudo"
  for program in "$upper"/usr/lib/cargo/bin/coreutils/*; do
    program=${program##*/}
    # uutils also has programs that Ubuntu takes from other packages.
    if grep -qxE "(/usr)?/bin/${program/[/\\[}" "$BUILD/base/var/lib/dpkg/info/coreutils.list"; then
      ln -s coreutils "$upper/usr/bin/$program"
    fi
  done
}

# uutils_create SUITE HOST
uutils_create() {
  local layer
  layer=$BUILD/uutils-$1-$(fingerprint lib/{layers,uutils}.sh)
  UUTILS_SUITE=$1 lock "uutils-$1" make_once "$layer" "the hosts with sudo-rs and uutils from $1, once" build_uutils
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$2/lower"
}
