# shellcheck shell=sh
# Stopping Kubernetes's containers, and then removing containerd or giving it back.

# Sets KEEPS_CONTAINERD to the reason, if containerd must stay as it is.
# shellcheck disable=SC2034 # reset.sh reads it
stop_containers() {
  KEEPS_CONTAINERD=
  if has ctr && [ -n "$(systemctl cat containerd 2>/dev/null)" ] && systemctl start containerd; then
    tries=0
    while tasks=$(ctr -n k8s.io tasks ls -q) && [ -n "$tasks" ]; do
      [ $((tries += 1)) -le 30 ] || fail "some of its containers do not stop"
      for task in $tasks; do
        # On cgroup v1 --all may miss the first process, and `rm --force` would wait for it for ever.
        ctr -n k8s.io tasks kill -s KILL "$task"
        ctr -n k8s.io tasks kill -s KILL --all "$task"
        ctr -n k8s.io tasks rm "$task"
      done >/dev/null 2>&1
      [ $tries = 1 ] || sleep 1
    done
    for container in $(ctr -n k8s.io containers ls -q); do ctr -n k8s.io containers rm "$container"; done
    for space in $(ctr namespaces ls -q); do
      [ "$space" = k8s.io ] || [ -z "$(ctr -n "$space" containers ls -q)" ] ||
        KEEPS_CONTAINERD="it runs containers that are not Kubernetes's"
    done
  elif grep -qs '^containerd-shim' /proc/[0-9]*/comm; then
    KEEPS_CONTAINERD="it runs containers, and ctr cannot tell whose"
  fi
  if has dockerd && came_with_join; then KEEPS_CONTAINERD="Docker needs it"; fi
}

came_with_join() { [ -f "$BIN_DIR/containerd" ] && ! is_own "$BIN_DIR/containerd"; }

host_has_own_containerd() {
  came_with_join || { has containerd; return; }
  for folder in /usr/local/sbin /usr/local/bin /usr/sbin /usr/bin; do
    if [ -x $folder/containerd ] && is_own $folder/containerd; then return 0; fi
  done
  return 1
}

delete_containerd_settings() {
  discard /etc/systemd/system/containerd.service.d/http-proxy.conf /etc/containerd/certs.d/*/hosts.toml \
    /etc/nerdctl/nerdctl.toml
}

# The program goes last, so that a reset that was cut short still knows whose the files are.
delete_containerd_files() {
  if came_with_join || ! has containerd; then
    discard /etc/systemd/system/containerd.service /etc/containerd/config.toml /etc/containerd/cri-base.json
  fi
  if [ -z "$KEEPS_CNI" ] && ! is_packaged /opt/cni/bin/loopback; then
    for plugin in /opt/cni/bin/* /opt/cni/bin/.[!.]*; do
      [ -d "$plugin" ] || was_there "$plugin" || rm -f "$plugin"
    done
  fi
  for name in containerd-shim containerd-shim-runc-v1 containerd-shim-runc-v2 containerd-stress ctr runc nerdctl \
    containerd; do
    discard "$BIN_DIR/$name"
  done
}

remove_containerd() {
  systemctl disable -q --now containerd 2>/dev/null
  delete_folder /run/containerd 'io.containerd.*' runc
  # A store of another name may be a folder that containerd shares.
  case $STORAGE in
    */containerd) delete_folder "$STORAGE" 'io.containerd.*' tmpmounts ;;
    *) delete_matching "$STORAGE" 'io.containerd.*' tmpmounts ;;
  esac
  restore_files
  delete_containerd_settings
  delete_containerd_files
}

give_containerd_back() {
  restore_files
  # With records of the join, what they do not cover is the operator's, and the host's containerd goes on using it.
  if [ ! -e "$BEFORE" ] && came_with_join; then delete_containerd_settings; fi
  if [ -e "$BEFORE" ] || came_with_join; then delete_containerd_files; fi
  systemctl daemon-reload
  if [ -e "$BEFORE" ] && ! was_there 'enabled containerd.service'; then systemctl -q disable containerd 2>/dev/null; fi
  if [ -e "$BEFORE" ] && ! was_there 'active containerd.service' && ! has dockerd; then
    systemctl stop containerd 2>/dev/null
  else
    systemctl reset-failed containerd 2>/dev/null
    systemctl restart containerd || note "its own containerd does not start again; see: journalctl -u containerd"
  fi
  note "containerd is left, since muster did not install it"
}
