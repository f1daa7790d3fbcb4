# shellcheck shell=bash
# Stand-ins for the Red Hat family: the hosts' disk with Debian's rpm and dnf 4 or 5, no apt, and iptables as an rpm.

REDHAT_RECIPE=(lib/{layers,redhat}.sh guest/redhat-{rpm,samples,disguise})

redhat_layer() { echo "$BUILD/redhat-$(fingerprint "${REDHAT_RECIPE[@]}")"; }

build_redhat() {
  local script
  install_layer "$1" dnf rpm
  # The tools that make the repositories go in a layer of their own, which hosts do not get.
  fetch_debs "$1/packager/upper" createrepo-c gnupg
  unpack_debs "$1/packager/upper"
  merge_usr "$1/packager/upper"
  for script in rpm samples; do
    in_layer "$1/packager" "$1/upper:$BUILD/base" bash -s <"$SOURCE/guest/redhat-$script"
  done
  mv "$1"/packager/{repository,samples} "$1/"
  rm -rf --one-file-system "$1/packager"
  in_layer "$1" "$BUILD/base" env REPOSITORY="http://$BRIDGE:8080/rpm" bash -s <"$SOURCE/guest/redhat-disguise"
}

# redhat_create HOST
redhat_create() {
  local layer
  layer=$(redhat_layer)
  lock redhat make_once "$layer" "the Red Hat stand-in, once" build_redhat
  [[ -e $STATE/mirror/rpm ]] || cp -r "$layer/repository" "$STATE/mirror/rpm"
  [[ -e $STATE/mirror/rpm-samples ]] || cp -r "$layer/samples" "$STATE/mirror/rpm-samples"
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$1/lower"
}

# dnf 5 is in Debian testing only. Installing it would replace the host's libc and systemd, so it has its own tree.
build_dnf5() {
  local tree=$1/upper/opt/testing
  mkdir -p "$tree/partial"
  apt_get testing update --error-on=any
  apt_get testing install --download-only -o Dir::State::status=/dev/null -o "Dir::Cache::archives=$tree" \
    dnf5 python3-libdnf5 rpm
  unpack_debs "$tree"
  in_layer "$1" "$(redhat_layer)/upper:$BUILD/base" bash -s <"$SOURCE/guest/redhat-dnf5"
}

# dnf5_create HOST
dnf5_create() {
  local layer
  redhat_create "$1"
  layer=$BUILD/dnf5-$(fingerprint "${REDHAT_RECIPE[@]}" guest/redhat-dnf5)
  lock dnf5 make_once "$layer" "the dnf 5 hosts, once" build_dnf5
  echo "$layer/upper:$(redhat_layer)/upper:$BUILD/base" >"$STATE/hosts/$1/lower"
}
