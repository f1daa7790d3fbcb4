# shellcheck shell=sh
# The steps of a conversion on the host. STEP names the one to run. Each can safely be repeated.
PATH=$BIN_DIR:$PATH
FOLDER=/var/lib/openyurt
# This file exists from when the kubelet is switched until the pods have been restarted. Its
# modification time is the time of the switch.
UNFINISHED=$FOLDER/muster-unfinished
FLAGS=/var/lib/kubelet/kubeadm-flags.env
UNITS=/etc/systemd/system
DROP_IN=$UNITS/kubelet.service.d/90-muster-yurthub.conf
ADDED="--kubeconfig=$FOLDER/kubelet.conf --bootstrap-kubeconfig="

# Prints the last ExecStart of the kubelet's unit, on one line.
kubelet_command() {
  systemctl cat kubelet | sed -e :a -e '/\\$/N; s/\\\n/ /; ta' | sed -n 's/^ExecStart=//p' | tail -n 1
}
is_redirected() { [ -e $DROP_IN ] || grep -qsF -e "$ADDED" $FLAGS; }
uses_hub() {
  tr '\0' '\n' <"/proc/$(systemctl show --value -p MainPID kubelet)/cmdline" |
    grep -e ^--kubeconfig= | tail -n 1 | grep -qF $FOLDER/
}

probe() {
  ! is_redirected || field redirected
  ! uses_hub || field uses-hub
  [ ! -e $UNFINISHED ] || field unfinished
  if [ -e $UNITS/yurthub.service ] || [ -e /etc/kubernetes/manifests/yurthub.yaml ] || [ -e $FOLDER ]; then
    field hub-files
  fi
  has ctr || field no-ctr
}

record_installed() { mkdir -p $FOLDER && echo 1 >$FOLDER/muster-installed; }
record_manifests_folder() {
  [ -d /etc/kubernetes/manifests ] || { mkdir -p $FOLDER && echo 1 >$FOLDER/muster-made-manifests; }
}

# Points the kubelet at YurtHub. kubeadm's flags file is used if possible, because OpenYurt's own
# tools look there when they revert a node.
redirect() {
  is_redirected && return
  if kubelet_command | grep -q KUBELET_KUBEADM_ARGS && grep -qs '^KUBELET_KUBEADM_ARGS=".*"$' $FLAGS; then
    sed -i "s|^\(KUBELET_KUBEADM_ARGS=\".*\)\"\$|\1 $ADDED\"|" $FLAGS
  else
    command=$(kubelet_command) && mkdir -p "${DROP_IN%/*}" &&
      printf '[Service]\nExecStart=\nExecStart=%s %s\n' "$command" "$ADDED" >$DROP_IN.muster &&
      mv $DROP_IN.muster $DROP_IN
  fi
}

remove_redirect() { rm -f $DROP_IN && { [ ! -e $FLAGS ] || sed -i "s| *$ADDED||" $FLAGS; }; }

restart_kubelet() {
  systemctl daemon-reload && systemctl stop kubelet || exit 1
  systemctl reset-failed kubelet 2>/dev/null
  [ "$1" != record_time ] || echo 1 >$UNFINISHED
  systemctl start kubelet
}

to_hub() { echo 1 >$UNFINISHED && redirect && restart_kubelet record_time; }
from_hub() { mkdir -p $FOLDER && echo 1 >$UNFINISHED && remove_redirect && restart_kubelet record_time; }
undo_to_hub() { remove_redirect && restart_kubelet keep_time; }
undo_from_hub() { redirect && restart_kubelet keep_time; }

# Restarts containers, because each keeps the API server's address that it started with. The
# arguments are pod uids. With STARTED_AFTER, the containers that started after the switch are
# restarted, and otherwise those that started before it.
restart_containers() {
  running() { ctr -n k8s.io tasks ls | awk '$3 == "RUNNING" { print $1 }'; }
  containers=$(for uid; do
    ctr -n k8s.io containers ls -q \
      "labels.\"io.kubernetes.pod.uid\"==$uid,labels.\"io.cri-containerd.kind\"==container"
  done)
  to_restart=$(for id in $containers; do
    newer=$(find "/run/containerd/io.containerd.runtime.v2.task/k8s.io/$id/config.json" -newer $UNFINISHED 2>/dev/null)
    [ "${newer:+yes}" != "$STARTED_AFTER" ] || echo "$id"
  done)
  remaining() { [ -z "$to_restart" ] || running | grep -xF "$to_restart"; }
  for id in $(remaining); do ctr -n k8s.io tasks kill "$id"; done
  while [ -n "$(remaining)" ] && [ $((GRACE -= 1)) -ge 0 ]; do sleep 1; done
  for id in $(remaining); do ctr -n k8s.io tasks kill -s KILL "$id"; done
  rm -f $UNFINISHED
}

remove_hub() {
  systemctl disable -q --now yurthub 2>/dev/null
  rm -f $UNITS/yurthub.service $UNITS/yurthub.service.d/10-yurthub.conf /etc/kubernetes/manifests/yurthub.yaml
  rmdir $UNITS/yurthub.service.d 2>/dev/null
  systemctl daemon-reload
  # Wait until YurtHub's port, 10267 or 281B in hex, is closed. A static pod keeps writing files
  # until the kubelet has stopped it.
  waited=0
  while grep -qs ':281B 0*:0000 0A' /proc/net/tcp && systemctl -q is-active kubelet &&
    [ $((waited += 1)) -lt 120 ]; do
    sleep 0.5
  done
  for device in hub-dummy0 yurthub-dummy0; do ip link delete $device 2>/dev/null; done
  [ ! -e $FOLDER/muster-installed ] || rm -f "$BIN_DIR/yurthub"
  [ ! -e $FOLDER/muster-made-manifests ] || rmdir /etc/kubernetes/manifests 2>/dev/null
  rm -rf /var/lib/yurthub /etc/kubernetes/cache $FOLDER
}

# Removes YurtHub but keeps its binary, because the join that follows was planned with it in place.
clear_all() {
  systemctl stop kubelet
  remove_redirect || exit 1
  if rm $FOLDER/muster-installed 2>/dev/null; then remove_hub && record_installed; else remove_hub; fi
}

case $STEP in
  probe) probe ;;
  record_installed) record_installed ;;
  record_manifests_folder) record_manifests_folder ;;
  to_hub) to_hub ;;
  from_hub) from_hub ;;
  undo_to_hub) undo_to_hub ;;
  undo_from_hub) undo_from_hub ;;
  restart_containers) restart_containers "$@" ;;
  remove_hub) remove_hub ;;
  clear_all) clear_all ;;
esac
