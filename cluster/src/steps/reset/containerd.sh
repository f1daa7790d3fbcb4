# shellcheck shell=sh
# Stopping Kubernetes's containers, and then removing containerd or restoring the host's own.

# Sets KEEPS_CONTAINERD to the reason, if containerd must stay as it is.
# shellcheck disable=SC2034 # reset.sh reads it
stop_containers() {
  KEEPS_CONTAINERD=
  if has ctr && [ -n "$(systemctl cat containerd 2>/dev/null)" ] && systemctl start containerd; then
    tries=0
    while tasks=$(ctr -n k8s.io tasks ls -q) && [ -n "$tasks" ]; do
      [ $((tries += 1)) -le 30 ] || fail "some of its containers do not stop"
      for task in $tasks; do
        # On cgroup v1 --all may miss the first process, and `rm --force` would wait for it for
        # ever.
        ctr -n k8s.io tasks kill -s KILL "$task"
        ctr -n k8s.io tasks kill -s KILL --all "$task"
        ctr -n k8s.io tasks rm "$task"
      done >/dev/null 2>&1
      [ $tries = 1 ] || sleep 1
    done
    for container in $(ctr -n k8s.io containers ls -q); do ctr -n k8s.io containers rm "$container"; done
    for namespace in $(ctr namespaces ls -q); do
      [ "$namespace" = k8s.io ] || [ -z "$(ctr -n "$namespace" containers ls -q)" ] ||
        KEEPS_CONTAINERD="it runs containers that are not Kubernetes's"
    done
  elif grep -qs '^containerd-shim' /proc/[0-9]*/comm; then
    KEEPS_CONTAINERD="it runs containers, and ctr cannot tell whose"
  fi
  if has dockerd && join_installed_containerd; then KEEPS_CONTAINERD="Docker needs it"; fi
}

join_installed_containerd() { [ -f "$BIN_DIR/containerd" ] && ! belongs_to_host "$BIN_DIR/containerd"; }

host_has_own_containerd() {
  join_installed_containerd || { has containerd; return; }
  for folder in /usr/local/sbin /usr/local/bin /usr/sbin /usr/bin; do
    if [ -x $folder/containerd ] && belongs_to_host $folder/containerd; then return 0; fi
  done
  return 1
}

delete_containerd_settings() {
  delete_unless_host_owns /etc/systemd/system/containerd.service.d/http-proxy.conf \
    /etc/containerd/certs.d/*/hosts.toml /etc/nerdctl/nerdctl.toml
}

# The containerd binary is deleted last, so that a reset that was interrupted can still tell whether
# the join installed these files.
delete_containerd_files() {
  if join_installed_containerd || ! has containerd; then
    delete_unless_host_owns /etc/systemd/system/containerd.service /etc/containerd/config.toml \
      /etc/containerd/cri-base.json
  fi
  if [ -z "$KEEPS_CNI" ] && ! is_packaged /opt/cni/bin/loopback; then
    for plugin in /opt/cni/bin/* /opt/cni/bin/.[!.]*; do
      [ -d "$plugin" ] || existed_before_join "$plugin" || rm -f "$plugin"
    done
  fi
  for name in containerd-shim containerd-shim-runc-v1 containerd-shim-runc-v2 containerd-stress ctr runc nerdctl \
    containerd; do
    delete_unless_host_owns "$BIN_DIR/$name"
  done
}

remove_containerd() {
  systemctl disable -q --now containerd 2>/dev/null
  delete_folder /run/containerd 'io.containerd.*' runc
  # A root folder with another name may be shared with other data, so only containerd's own entries
  # are deleted from it.
  case $STORAGE in
    */containerd) delete_folder "$STORAGE" 'io.containerd.*' tmpmounts ;;
    *) delete_matching "$STORAGE" 'io.containerd.*' tmpmounts ;;
  esac
  restore_files
  delete_containerd_settings
  delete_containerd_files
}

restore_containerd() {
  restore_files
  # If $BEFORE exists, settings that the join did not record are the operator's. They are kept,
  # since the host's containerd goes on using them.
  if [ ! -e "$BEFORE" ] && join_installed_containerd; then delete_containerd_settings; fi
  if [ -e "$BEFORE" ] || join_installed_containerd; then delete_containerd_files; fi
  systemctl daemon-reload
  if [ -e "$BEFORE" ] && ! existed_before_join 'enabled containerd.service'; then
    systemctl -q disable containerd 2>/dev/null
  fi
  if [ -e "$BEFORE" ] && ! existed_before_join 'active containerd.service' && ! has dockerd; then
    systemctl stop containerd 2>/dev/null
  else
    systemctl reset-failed containerd 2>/dev/null
    systemctl restart containerd || note "its own containerd does not start again; see: journalctl -u containerd"
  fi
  note "containerd is left, since muster did not install it"
}
