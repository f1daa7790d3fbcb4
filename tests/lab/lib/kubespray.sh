# shellcheck shell=bash
# Hosts and an inventory for kubespray, and for clusters in its layout.

# Ansible needs Python, and the lab's repository lacks most of what kubespray would install.
ANSIBLE_PACKAGES=(python3 python3-apt bash-completion ebtables rsync socat unzip xfsprogs ipset nftables apparmor
  apt-transport-https iputils-ping software-properties-common gnupg mergerfs)

build_ansible() {
  install_layer "$1" "${ANSIBLE_PACKAGES[@]}"
  # AppArmor is masked because its profiles are shared with the machine. Timers would change a host during a test.
  ln -sf /dev/null "$1/upper/etc/systemd/system/apparmor.service"
  rm -f "$1"/upper/etc/systemd/system/timers.target.wants/*
}

# ansible_create HOST
ansible_create() {
  local layer
  layer=$BUILD/ansible-$(fingerprint lib/{layers,kubespray}.sh)
  lock ansible make_once "$layer" "the hosts for Ansible, once" build_ansible
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$1/lower"
}

# placeholder NAME KIND: puts an empty script in the mirror in place of a tool that Debian and conda-forge lack, and
# prints the inventory variables that point to it.
placeholder() {
  local file=$STATE/mirror/$1-placeholder
  if [[ ! -e $file ]]; then
    echo '#!/bin/sh' >"$file"
    chmod +x "$file"
    [[ $1 == calicoctl ]] ||
      { tar -C "${file%/*}" --transform "s/.*/$1/" -czf "$file.tgz" "${file##*/}" && mv "$file.tgz" "$file"; }
  fi
  echo "$1_download_url: http://$BRIDGE:8080/${file##*/}"
  echo "$1_$2_checksum: sha256:$(sha256 "$file")"
}

# kubespray_inventory DIR
kubespray_inventory() {
  cat >"$1/group_vars/all/kubespray.yml" <<END
etcd_version: $(version etcd)
docker_image_repo: $BRIDGE:5000
nginx_image_tag: lab
haproxy_image_tag: lab
$(download_variables etcd binary etcd.tgz)
$(placeholder crictl binary)
$(placeholder nerdctl archive)
$(placeholder calicoctl binary)
END
  cat >"$1/group_vars/all/no-addons.yml" <<END
download_container: false
kube_network_plugin: cni
kube_proxy_mode: iptables
kube_proxy_remove: true
dns_mode: none
resolvconf_mode: none
enable_nodelocaldns: false
kubeadm_ignore_preflight_errors: [ExternalEtcdVersion]
END
  cat >"$1/kubespray-only.yml" <<'END'
# kubespray 2.31's template for containerd 1.x reads engine and root, which its defaults lack.
containerd_runc_runtime:
  name: runc
  type: io.containerd.runc.v2
  engine: ""
  root: ""
  base_runtime_spec: cri-base.json
  options: {SystemdCgroup: "true", BinaryName: /usr/local/bin/runc}
# It has no variable for the second setting.
containerd_max_container_log_line_size: "16384\n    restrict_oom_score_adj = true"
containerd_extra_args: |
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/opt/cni/bin"
END
}
