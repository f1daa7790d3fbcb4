# shellcheck shell=sh
# Defines init_phase, which runs a phase of `kubeadm init` with the configuration on standard input.
# These phases need no API server.
export PATH="$SEARCH_PATH"
trap 'rm -rf "$FOLDER"' EXIT
rm -rf "$FOLDER" && mkdir -m 700 "$FOLDER" && cat >"$FOLDER/init.yaml" || exit
init_phase() {
  "$KUBEADM" init phase "$@" --config "$FOLDER/init.yaml" >"$FOLDER/output" 2>&1 </dev/null ||
    fail "kubeadm init phase $1 failed: $(grep -v '^To see the stack trace' "$FOLDER/output" | tail -n 5)"
}
