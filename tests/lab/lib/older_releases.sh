# shellcheck shell=bash
# Kubernetes releases before the build's own. LAB_KUBE picks one, and each is added to the build on first use.

OLDER_RELEASES=(1.29.4 1.30.3 1.31.4 1.32.3 1.33.4)

# Sets KUBE to the release to use: that of LAB_KUBE, else of the instance's cluster, else the newest. LAB_KUBE may
# leave out the patch number. Also sets RELEASE, the folder of the mirror that has the release's bin/ and images/.
# shellcheck disable=SC2034 # the other files use RELEASE
choose_release() {
  local wanted=${LAB_KUBE:-$(cat "$STATE/release" 2>/dev/null || echo "$KUBERNETES_VERSION")}
  for KUBE in "${OLDER_RELEASES[@]}" "$KUBERNETES_VERSION"; do
    RELEASE=$KUBE/
    [[ $KUBE != "$KUBERNETES_VERSION" ]] || RELEASE=
    [[ $wanted != "$KUBE" && $wanted != "${KUBE%.*}" ]] || return 0
  done
  fail "LAB_KUBE is '$wanted'; the lab has ${OLDER_RELEASES[*]} and $KUBERNETES_VERSION"
}

# kube_before MINOR: whether the chosen release is older than 1.MINOR.
kube_before() {
  local minor=${KUBE#1.}
  ((${minor%.*} < $1))
}

build_older_release() {
  local OUT=$1 program
  mkdir -p "$OUT"/{mirror/bin,scratch}
  fetch_kubernetes_programs "$KUBE"
  publish_kubernetes_programs "$KUBE"
  make_kubernetes_images "$KUBE"
  for program in "${KUBERNETES_PROGRAMS[@]}"; do
    sha256 "$OUT/mirror/bin/$program" >"$OUT/mirror/bin/$program.sha256"
  done
  rm -rf "$OUT/scratch"
}

# Builds the chosen release if need be, and links its files into this instance's mirror.
serve_release() {
  local folder
  [[ -n $RELEASE ]] || return 0
  folder=$(realpath "$BUILD")/kubernetes-$KUBE-$(fingerprint lib/older_releases.sh)
  lock releases make_once "$folder" "Kubernetes $KUBE, once" build_older_release
  [[ ! -e $STATE/mirror/$KUBE ]] || return 0
  ln -sfn "$folder/mirror/dl.k8s.io/release/v$KUBE" "$STATE/mirror/dl.k8s.io/release/v$KUBE"
  ln -sfn "$folder/mirror" "$STATE/mirror/$KUBE"
}

use_release() {
  require_instance
  choose_release
  serve_release
}
