# shellcheck shell=sh
# The steps of a conversion on the host; STEP names one. Each can be repeated.
PATH=$BIN_DIR:$PATH
FOLDER=/var/lib/openyurt
# There from when the kubelet changes its way until the pods have followed, and as old as that change.
OWED=$FOLDER/muster-unfinished
FLAGS=/var/lib/kubelet/kubeadm-flags.env
UNITS=/etc/systemd/system
DROP_IN=$UNITS/kubelet.service.d/90-muster-yurthub.conf
ADDED="--kubeconfig=$FOLDER/kubelet.conf --bootstrap-kubeconfig="

# The unit's last ExecStart, on one line.
kubelet_command() { systemctl cat kubelet | sed -e :a -e '/\\$/N; s/\\\n/ /; ta' | sed -n 's/^ExecStart=//p' | tail -n 1; }
is_redirected() { [ -e $DROP_IN ] || grep -qsF -e "$ADDED" $FLAGS; }
uses_hub() { tr '\0' '\n' <"/proc/$(systemctl show --value -p MainPID kubelet)/cmdline" | grep -e ^--kubeconfig= | tail -n 1 | grep -qF $FOLDER/; }

probe() {
  ! is_redirected || field redirected
  ! uses_hub || field uses-hub
  [ ! -e $OWED ] || field unfinished
  if [ -e $UNITS/yurthub.service ] || [ -e /etc/kubernetes/manifests/yurthub.yaml ] || [ -e $FOLDER ]; then field traces; fi
  has ctr || field no-ctr
}

note_installed() { mkdir -p $FOLDER && echo 1 >$FOLDER/muster-installed; }
note_folder() { [ -d /etc/kubernetes/manifests ] || { mkdir -p $FOLDER && echo 1 >$FOLDER/muster-made-manifests; }; }

# kubeadm's file is where OpenYurt's own tools look when they revert a node.
redirect() {
  is_redirected && return
  if kubelet_command | grep -q KUBELET_KUBEADM_ARGS && grep -qs '^KUBELET_KUBEADM_ARGS=".*"$' $FLAGS; then
    sed -i "s|^\(KUBELET_KUBEADM_ARGS=\".*\)\"\$|\1 $ADDED\"|" $FLAGS
  else
    command=$(kubelet_command) && mkdir -p "${DROP_IN%/*}" &&
      printf '[Service]\nExecStart=\nExecStart=%s %s\n' "$command" "$ADDED" >$DROP_IN.muster && mv $DROP_IN.muster $DROP_IN
  fi
}

undirect() { rm -f $DROP_IN && { [ ! -e $FLAGS ] || sed -i "s| *$ADDED||" $FLAGS; }; }

restart_kubelet() {
  systemctl daemon-reload && systemctl stop kubelet || exit 1
  systemctl reset-failed kubelet 2>/dev/null
  [ "$1" != noting ] || echo 1 >$OWED
  systemctl start kubelet
}

to_hub() { echo 1 >$OWED && redirect && restart_kubelet noting; }
from_hub() { mkdir -p $FOLDER && echo 1 >$OWED && undirect && restart_kubelet noting; }
undo_to_hub() { undirect && restart_kubelet quietly; }
undo_from_hub() { redirect && restart_kubelet quietly; }

# A container keeps the API's address that it started with. The arguments are pods' uids; with
# SINCE, those of their containers that started after the change are meant, and else those before.
restart_containers() {
  running() { ctr -n k8s.io tasks ls | awk '$3 == "RUNNING" { print $1 }'; }
  own=$(for uid; do ctr -n k8s.io containers ls -q "labels.\"io.kubernetes.pod.uid\"==$uid,labels.\"io.cri-containerd.kind\"==container"; done)
  due=$(for id in $own; do
    newer=$(find "/run/containerd/io.containerd.runtime.v2.task/k8s.io/$id/config.json" -newer $OWED 2>/dev/null)
    [ "${newer:+yes}" != "$SINCE" ] || echo "$id"
  done)
  left() { [ -z "$due" ] || running | grep -xF "$due"; }
  for id in $(left); do ctr -n k8s.io tasks kill "$id"; done
  while [ -n "$(left)" ] && [ $((GRACE -= 1)) -ge 0 ]; do sleep 1; done
  for id in $(left); do ctr -n k8s.io tasks kill -s KILL "$id"; done
  rm -f $OWED
}

remove_hub() {
  systemctl disable -q --now yurthub 2>/dev/null
  rm -f $UNITS/yurthub.service $UNITS/yurthub.service.d/10-yurthub.conf /etc/kubernetes/manifests/yurthub.yaml
  rmdir $UNITS/yurthub.service.d 2>/dev/null
  systemctl daemon-reload
  # 281B is the hub's port, 10267. A static pod goes on writing until the kubelet has stopped it.
  waited=0
  while grep -qs ':281B 0*:0000 0A' /proc/net/tcp && systemctl -q is-active kubelet && [ $((waited += 1)) -lt 120 ]; do sleep 0.5; done
  for device in hub-dummy0 yurthub-dummy0; do ip link delete $device 2>/dev/null; done
  [ ! -e $FOLDER/muster-installed ] || rm -f "$BIN_DIR/yurthub"
  [ ! -e $FOLDER/muster-made-manifests ] || rmdir /etc/kubernetes/manifests 2>/dev/null
  rm -rf /var/lib/yurthub /etc/kubernetes/cache $FOLDER
}

# The program stays, since the join that follows has been planned with it.
clear_all() {
  systemctl stop kubelet
  undirect || exit 1
  if rm $FOLDER/muster-installed 2>/dev/null; then remove_hub && note_installed; else remove_hub; fi
}

case $STEP in
  probe) probe ;; note_installed) note_installed ;; note_folder) note_folder ;;
  to_hub) to_hub ;; from_hub) from_hub ;; undo_to_hub) undo_to_hub ;; undo_from_hub) undo_from_hub ;;
  restart_containers) restart_containers "$@" ;; remove_hub) remove_hub ;; clear_all) clear_all ;;
esac
