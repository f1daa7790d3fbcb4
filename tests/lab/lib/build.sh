# shellcheck shell=bash
# The build that all instances share. Its recipe is the source files in RECIPE. Each version of the recipe has its own
# folder, so that a rebuild never changes the disk under a running host.

RECIPE=(lib/{build,debian,rootfs,releases,images}.sh guest/{configure,init})
TOOL_PACKAGES=(systemd-container busybox-static runc nginx libnginx-mod-stream docker-registry tinyproxy-bin haproxy
  apt-utils sqop)

# fingerprint FILE...: prints a short hash of those files, whose paths are relative to tests/lab.
fingerprint() { (cd "$SOURCE" && cat "$@") | sha256sum | cut -c1-12; }
current_build() { echo "$LAB/builds/$(fingerprint "${RECIPE[@]}")"; }

# make_once DIR WHAT FUNCTION: calls the function with an empty DIR, unless an earlier call finished.
# The function's output is shown only if it fails.
make_once() {
  [[ ! -e $1/built ]] || return 0
  note "building $2"
  rm -rf --one-file-system "$1"
  mkdir -p "$1"
  # The function runs as a background job, since `set -e` is off in a function whose status is tested.
  job "$3" "$1" </dev/null &>"$1/log"
  wait $! || { tail -n 30 "$1/log" >&2; fail "the build failed; its log is $1/log"; }
  touch "$1/built"
}

build_from_debian() {
  bootstrap_base
  make_certificates
  configure_base
  each call unpack_tools release_containerd_and_etcd release_containerd2
}

unpack_tools() {
  fetch_debs "$BUILD/tools" "${TOOL_PACKAGES[@]}"
  unpack_debs "$BUILD/tools"
  make_signing_key
  index_apt_repository
  release_runc
}

build_from_kubernetes() {
  fetch_kubernetes
  release_kubernetes
}

call() { "$1"; }

build_everything() {
  # OUT is the folder that gets files and images. An older release of Kubernetes has its own.
  # shellcheck disable=SC2034 # releases.sh and images.sh use it
  local BUILD=$1 OUT=$1
  mkdir -p "$BUILD"/{mirror/bin,versions,scratch}
  each call build_from_debian build_from_kubernetes
  each call make_images checksum_flat_files
  rm -rf "$BUILD"/{scratch,apt}
}

# Deletes the builds of other recipes that no instance runs on.
prune_builds() {
  local build link
  for build in "$LAB"/builds/*; do
    [[ $build != "$1" ]] || continue
    for link in "$LAB"/instances/*/build; do [[ ! $link -ef $build ]] || continue 2; done
    rm -f "$build/built"
    rm -rf --one-file-system "$build"
  done
}

# ensure_build [LINK]: builds the current recipe if need be; LINK keeps it from being pruned.
ensure_build() {
  local build
  build=$(current_build)
  if [[ ! -e $build/built ]]; then
    [[ $(uname -m) == x86_64 ]] || fail "needs an x86-64 machine"
    install_prerequisites
    [[ -e $LAB/key ]] || ssh-keygen -q -t ed25519 -N '' -C muster-lab -f "$LAB/key"
    make_once "$build" "the lab, once; this takes a minute or two" build_everything
    prune_builds "$build"
  fi
  [[ -z ${1:-} ]] || ln -sfn "$build" "$1"
}

lab_build() { lock build ensure_build; }

lab_version() {
  [[ -e $BUILD ]] || { lab_build; BUILD=$(current_build); }
  choose_release
  if [[ $1 == kubernetes ]]; then echo "$KUBE"; else version "$1"; fi
}
