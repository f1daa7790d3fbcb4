# shellcheck shell=bash
# A stand-in for the Red Hat family: the hosts' disk with Debian's dnf and rpm, no apt, and iptables as an rpm.

redhat_layer() { echo "$BUILD/redhat-$(fingerprint lib/{layers,redhat}.sh guest/redhat-{rpm,disguise})"; }

build_redhat() {
  install_layer "$1" dnf rpm
  # The tools that make the repository go in a layer of their own, which hosts do not get.
  fetch_debs "$1/packager/upper" createrepo-c
  unpack_debs "$1/packager/upper"
  merge_usr "$1/packager/upper"
  in_layer "$1/packager" "$1/upper:$BUILD/base" bash -s <"$SOURCE/guest/redhat-rpm"
  mv "$1/packager/repository" "$1/repository"
  rm -rf --one-file-system "$1/packager"
  in_layer "$1" "$BUILD/base" env REPOSITORY="http://$BRIDGE:8080/rpm" bash -s <"$SOURCE/guest/redhat-disguise"
}

# redhat_create HOST
redhat_create() {
  local layer
  layer=$(redhat_layer)
  lock redhat make_once "$layer" "the Red Hat stand-in, once" build_redhat
  [[ -e $STATE/mirror/rpm ]] || cp -r "$layer/repository" "$STATE/mirror/rpm"
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$1/lower"
}
