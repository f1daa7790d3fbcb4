# shellcheck shell=bash
# An upgrade by hand, which `muster upgrade` is measured against.

# retry_on HOST COMMAND: repeats the command, because the API server restarts a moment after its kubelet has.
retry_on() {
  local attempt
  for ((attempt = 0; attempt < 90; attempt++)); do
    ! on "$@" </dev/null &>/dev/null || return 0
    sleep 1
  done
  on "$@" </dev/null
}

# restart_kubelet CONTROL_PLANE HOST: waits until the Node is Ready at the new version.
restart_kubelet() {
  on "$2" systemctl restart kubelet </dev/null
  retry_on "$1" "kubectl wait node/$2 --for=jsonpath={.status.nodeInfo.kubeletVersion}=v$KUBE &&
    kubectl wait node/$2 --for=condition=Ready"
}

# Takes a cluster with one control-plane host to the chosen release, with the fewest steps and no checks.
lab_upgrade() {
  local control=$1 host options=--ignore-preflight-errors=ExternalEtcdVersion,CoreDNSUnsupportedPlugins,CoreDNSMigration
  LAB_KUBE=${LAB_KUBE:-$KUBERNETES_VERSION} use_release
  kube_before 32 || options+=' --skip-phases=addon'
  push_kubernetes "$control" kubeadm kubectl
  run_kubeadm "$control" "kubeadm upgrade apply -y v$KUBE $options" 400
  push_kubernetes "$control" kubelet
  restart_kubelet "$control" "$control"
  for host in "${@:2}"; do
    retry_on "$control" "kubectl drain $host --ignore-daemonsets --timeout=120s"
    push_kubernetes "$host" kubeadm kubelet
    retry_on "$host" kubeadm upgrade node
    restart_kubelet "$control" "$host"
    retry_on "$control" "kubectl uncordon $host"
  done
  echo "$KUBE" >"$STATE/release"
}
