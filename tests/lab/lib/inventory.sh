# shellcheck shell=bash
# A kubespray inventory of the hosts. Variables are in several files, so that a test can do without some.

inventory_hosts() {
  local host ip line control='' etcd='' workers=''
  for host in $(host_names); do
    ip=$(lab_address "$host")
    line="$host ansible_host=$ip ip=$ip"$'\n'
    case $host in
      cp*) control+=$line ;;
      etcd*) etcd+=$line ;;
      *) workers+=$line ;;
    esac
  done
  printf '[kube_control_plane]\n%s[kube_node]\n%s' "$control" "$workers"
  if [[ -n $etcd ]]; then printf '[etcd]\n%s' "$etcd"; else printf '[etcd:children]\nkube_control_plane\n'; fi
}

# download_variables STEM CHECKSUM_KIND FILE
download_variables() {
  echo "$1_download_url: http://$BRIDGE:8080/$3"
  echo "$1_$2_checksum: sha256:$(<"$STATE/mirror/$3.sha256")"
}

lab_inventory() {
  local vars=$1/group_vars/all
  [[ ${2:-kubespray} == kubespray ]] || fail "an inventory's only option is kubespray, not '$2'"
  use_release
  mkdir -p "$vars"
  inventory_hosts >"$1/inventory.ini"
  cat >"$vars/access.yml" <<END
ansible_user: ops
ansible_become: true
ansible_ssh_private_key_file: $LAB/key
ansible_ssh_common_args: -o UserKnownHostsFile=$STATE/known_hosts
END
  cat >"$vars/lab.yml" <<END
# Container hosts cannot lower OOM scores or raise limits, and may lack the hugetlb controller.
muster_containerd_cri: {restrict_oom_score_adj: true, disable_hugetlb_controller: true}
containerd_base_runtime_spec_rlimit_nofile: 16384
END
  cat >"$vars/mirror.yml" <<END
kube_version: $KUBE
containerd_version: $(version containerd)
runc_version: $(version runc)
cni_version: $(version cni)
$(download_variables kubeadm binary "${RELEASE}bin/kubeadm")
$(download_variables kubelet binary "${RELEASE}bin/kubelet")
$(download_variables kubectl binary "${RELEASE}bin/kubectl")
$(download_variables runc binary bin/runc)
$(download_variables containerd archive containerd.tgz)
$(download_variables cni binary cni-plugins.tgz)
kube_image_repo: $BRIDGE:5000
containerd_registries_mirrors:
  - prefix: $BRIDGE:5000
    server: http://$BRIDGE:5000
    mirrors: [{host: "http://$BRIDGE:5000", capabilities: [pull, resolve], skip_verify: true}]
END
  # An inventory of another release than the cluster's is for an upgrade, which finds the lab's etcd too old.
  [[ ! -e $STATE/release || $(<"$STATE/release") == "$KUBE" ]] ||
    echo 'kubeadm_ignore_preflight_errors: [ExternalEtcdVersion]' >>"$vars/lab.yml"
  if [[ -n ${2:-} ]]; then
    kubespray_inventory "$1"
  elif kube_before 31; then
    placeholder crictl binary >>"$vars/mirror.yml"
  fi
}
