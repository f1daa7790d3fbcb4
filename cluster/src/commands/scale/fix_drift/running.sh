# shellcheck shell=sh
# Prints the settings that containerd and its containers run with, and those that containerd's files
# would give it after a restart.
PATH=$BIN_DIR:$PATH
field unit; systemctl show -p KillMode containerd
has ctr || { field no-ctr; exit 0; }
for namespace in $(ctr namespaces ls -q); do
  [ "$namespace" = k8s.io ] || [ -z "$(ctr -n "$namespace" tasks ls -q)" ] || field other-containers
done
sandbox=$(ctr -n k8s.io containers ls -q 'labels."io.cri-containerd.kind"==sandbox' | head -n 1)
[ -n "$sandbox" ] || exit 0
field sandbox; ctr -n k8s.io containers info "$sandbox"

config=$(dump_config) || exit 0
field config; printf '%s\n' "$config"
# A flag overrides the file.
folder() { daemon_flag "$1" | grep . || printf '%s\n' "$config" | sed -n "s/^$1 = .\(.*\).\$/\1/p"; }
store=$(readlink -f "$(folder root)/io.containerd.metadata.v1.bolt/meta.db")
# shellcheck disable=SC2154 # daemon.sh sets it
for file in "/proc/$daemon/fd"/*; do readlink "$file"; done | grep -qxF "${store:-absent}" || field other-root
task=$(ctr -n k8s.io tasks ls -q | head -n 1)
[ -z "$task" ] || [ -d "$(folder state)/io.containerd.runtime.v2.task/k8s.io/$task" ] || field other-state
true
