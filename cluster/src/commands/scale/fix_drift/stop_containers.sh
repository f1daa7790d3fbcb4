# shellcheck shell=sh
# Stops the kubelet, and stops and deletes all of its containers. The arguments are the uids of the
# pods on the pod network. They are stopped first, because the network plugin's own pod must still
# be running to release their addresses.
PATH=$BIN_DIR:$PATH
k8s() { ctr -n k8s.io "$@"; }
running() { k8s tasks ls | awk '$3 == "RUNNING" { print $1 }'; }

# list_ids KIND [UID...]: prints the containers or sandboxes of those pods, or of all pods.
list_ids() {
  kind="labels.\"io.cri-containerd.kind\"==$1"
  shift
  [ $# != 0 ] || k8s containers ls -q "$kind"
  for uid; do k8s containers ls -q "$kind,labels.\"io.kubernetes.pod.uid\"==$uid"; done
}

# on_sandbox METHOD SANDBOX: the request is a gRPC frame around one field, the 64 characters of the
# sandbox's id.
on_sandbox() { printf '\0\0\0\0\102\12\100%s' "$2" | cri "RuntimeService/$1" -m 60 -o /dev/null; }

stop_pods() {
  containers=$(list_ids container "$@")
  still_running() { [ -z "$containers" ] || running | grep -xF "$containers"; }
  for id in $(still_running); do k8s tasks kill "$id"; done
  waited=0
  while [ -n "$(still_running)" ] && [ $((waited += 1)) -le "$GRACE" ]; do sleep 1; done
  for id in $(list_ids sandbox "$@"); do on_sandbox StopPodSandbox "$id" && on_sandbox RemovePodSandbox "$id"; done
}

# The CPU and memory managers' state files in this folder are deleted at the end. The kubelet
# refuses to start if they were written under another policy, and they describe only running
# containers.
root=$(tr '\0' '\n' <"/proc/$(systemctl show --value -p MainPID kubelet)/cmdline" |
  sed -n 's/^--root-dir=//p' | tail -n 1)
systemctl stop kubelet || fail "the kubelet does not stop"

if ! k8s version >/dev/null 2>&1; then
  # A containerd that does not start has no way to stop containers, so there must be none.
  systemctl start containerd || ! grep -qs '^containerd-shim' /proc/[0-9]*/comm ||
    fail "containerd does not start, and containers run"
fi
if k8s version >/dev/null 2>&1; then
  [ $# = 0 ] || stop_pods "$@"
  stop_pods
  # Kills the containers that the CRI did not remove, as on a host without curl.
  tries=0
  while :; do
    tasks=$(k8s tasks ls -q) || fail "containerd does not list its containers"
    [ -n "$tasks" ] || break
    [ $((tries += 1)) -le 30 ] || fail "some of its containers do not stop"
    for task in $tasks; do
      k8s tasks kill -s KILL "$task"
      k8s tasks kill -s KILL --all "$task"
      k8s tasks rm "$task"
    done >/dev/null 2>&1
    sleep 1
  done
fi
rm -f "${root:-/var/lib/kubelet}/cpu_manager_state" "${root:-/var/lib/kubelet}/memory_manager_state"
