# shellcheck shell=bash
# Kubernetes by hand: control planes for muster to grow, and the join that it is measured against.

ETCD_SSL=/etc/ssl/etcd/ssl

push_programs() { tar -C "$BUILD/mirror/bin" -cf - "${@:2}" | on "$1" 'tar -C /usr/local/bin -xf -'; }
push_kubernetes() { tar -C "$STATE/mirror/${RELEASE}bin" -cf - "${@:2}" | on "$1" 'tar -C /usr/local/bin -xf -'; }
# import_image HOST NAME
import_image() {
  local folder=$BUILD/mirror/images
  [[ $2 != kube-* ]] || folder=$STATE/mirror/${RELEASE}images
  on "$1" 'ctr -n k8s.io images import - >/dev/null' <"$folder/$2.tar"
}
# run_script HOST SCRIPT [ARGUMENT...]: runs a script of guest/ there.
run_script() { on "$1" bash -s -- "${@:3}" <"$SOURCE/guest/$2"; }
# copy_files FROM TO PATH...: paths are relative to /.
copy_files() { on "$1" tar -C / -cf - "${@:3}" </dev/null | on "$2" tar -C / -xf -; }

# run_kubeadm HOST COMMAND [SECONDS]: shows output only on failure. It has a timeout, since kubeadm itself waits four
# minutes.
run_kubeadm() {
  on "$1" "timeout ${3:-180} $2 >kubeadm.log 2>&1 || { tail -n 20 kubeadm.log >&2; exit 1; }" </dev/null ||
    fail "kubeadm failed on $1"
}

lab_provision() {
  lab_address "$1" >/dev/null
  use_release
  push_programs "$1" "${CONTAINERD_PROGRAMS[@]}" runc
  push_kubernetes "$1" kubeadm kubelet
  # Before 1.31 kubeadm does not run without a crictl.
  ! kube_before 31 || on "$1" "echo '#!/bin/sh' | install /dev/stdin /usr/local/bin/crictl" </dev/null
  on "$1" 'mkdir -p /opt/cni/bin && tar -C /opt/cni/bin -xzf - ./bridge ./host-local ./loopback' \
    <"$BUILD/mirror/cni-plugins.tgz"
  on "$1" "PAUSE=registry.k8s.io/pause:$PAUSE_TAG bash -s" <"$SOURCE/guest/provision"
  import_image "$1" pause
}

lab_untidy() { run_script "$1" untidy; }

# The token outlasts the lab, or it could expire in the middle of a test that counts tokens.
join_command() { on "$1" kubeadm token create --ttl 24h --print-join-command </dev/null; }

join_worker() {
  lab_provision "$1"
  run_kubeadm "$1" "$JOIN"
}

# Joins workers with the fewest steps that make them Ready: in parallel, and with no checks.
lab_join() {
  local control=$1 nodes ready; shift
  use_release
  nodes=${*/#/node/}
  ready="kubectl wait --for=condition=Ready --timeout=60s $nodes"
  JOIN=$(join_command "$control")
  each join_worker "$@"
  # On a slow host kubeadm returns before the node is registered, and kubectl does not wait for that.
  on "$control" "$ready 2>/dev/null ||
    { timeout 60 sh -c 'until kubectl get $nodes; do sleep 0.2; done' &>/dev/null; $ready; }" </dev/null
}

prepare_control_plane() {
  local part pids=()
  lab_provision "$1"
  for part in kube-apiserver kube-controller-manager kube-scheduler ${STACKED:+etcd}; do
    job import_image "$1" "$part"
    pids+=($!)
  done
  push_programs "$1" etcd etcdctl
  push_kubernetes "$1" kubectl
  [[ -z $KUBESPRAY ]] ||
    on "$1" 'mkdir -p /etc/kubernetes/ssl && ln -s /etc/kubernetes/ssl /etc/kubernetes/pki' </dev/null
  wait_all "${pids[@]}"
}

start_etcd() {
  local host members=()
  for host; do
    members+=("$host=$(lab_address "$host")")
    on "$host" test -e /usr/local/bin/etcd </dev/null || push_programs "$host" etcd etcdctl
  done
  run_script "$1" etcd-certificates "${members[@]}"
  # kubespray, too, gives every member all the files, the CA's key among them.
  for host in "${@:2}"; do copy_files "$1" "$host" etc/ssl/etcd; done
  for host; do run_script "$host" etcd-service "${members[@]}"; done
  for host; do on "$host" systemctl start etcd </dev/null; done
}

# Prints the kubeadm settings that mark a cluster as built by kubespray, with the certificate names that let a worker
# reach the API servers through its local proxy.
kubespray_config() {
  local host names='localhost, 127.0.0.1, lb-apiserver.kubernetes.local'
  for host in "${CONTROL[@]}"; do names+=", $(lab_address "$host")"; done
  printf '%s\n' 'certificatesDir: /etc/kubernetes/ssl' "apiServer: {certSANs: [$names]}"
}

# kubeadm_config ENDPOINT ETCD_HOST...
kubeadm_config() {
  local endpoint=$1 host etcd format=v1beta4 urls=; shift
  ! kube_before 31 || format=v1beta3
  if [[ -n $STACKED ]]; then
    # kubeadm chooses etcd's flags by this tag.
    etcd="local: {imageTag: $(version etcd)-0}"
  else
    for host; do urls+="'https://$(lab_address "$host"):2379', "; done
    etcd="external: {endpoints: [${urls%, }], caFile: $ETCD_SSL/ca.pem,"
    etcd+=" certFile: $ETCD_SSL/node-$1.pem, keyFile: $ETCD_SSL/node-$1-key.pem}"
  fi
  cat <<END
apiVersion: kubeadm.k8s.io/$format
kind: ClusterConfiguration
kubernetesVersion: v$KUBE
controlPlaneEndpoint: $endpoint:6443
networking: {podSubnet: 10.244.0.0/16${KUBESPRAY:+, serviceSubnet: 10.233.0.0/18}}
etcd: {$etcd}
END
  [[ -z $KUBESPRAY ]] || kubespray_config
  # The conntrack table is shared with the machine, so kube-proxy must not change its size or timeouts.
  printf '%s\n' --- 'apiVersion: kubeproxy.config.k8s.io/v1alpha1' 'kind: KubeProxyConfiguration' 'mode: iptables' \
    'oomScoreAdj: 0' 'conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}'
  [[ -z $SERVING_CERTS ]] ||
    printf '%s\n' --- 'apiVersion: kubelet.config.k8s.io/v1beta1' 'kind: KubeletConfiguration' \
      'serverTLSBootstrap: true'
}

# The packaged etcd is a few patch releases older than kubeadm asks for.
IGNORE_ETCD_VERSION=--ignore-preflight-errors=ExternalEtcdVersion

join_control_plane() { run_kubeadm "$1" "$JOIN --control-plane $IGNORE_ETCD_VERSION"; }

# add_control_planes FIRST HOST...
add_control_planes() {
  local host shared=(etc/kubernetes/pki/{ca.crt,ca.key,sa.key,sa.pub,front-proxy-ca.crt,front-proxy-ca.key})
  [[ -z $STACKED ]] || shared+=(etc/kubernetes/pki/etcd/ca.{crt,key})
  for host in "${@:2}"; do copy_files "$1" "$host" "${shared[@]}"; done
  JOIN=$(join_command "$1")
  if [[ -n $STACKED ]]; then
    # etcd takes one new member at a time.
    for host in "${@:2}"; do join_control_plane "$host"; done
  else
    each join_control_plane "${@:2}"
  fi
  # A new cluster has no token but that of `kubeadm init`.
  [[ $JOIN =~ --token\ ([a-z0-9]+) ]]
  on "$1" kubeadm token delete "${BASH_REMATCH[1]}" </dev/null >/dev/null
}

# kubespray has no load balancer by default, so each control-plane host asks its own API server.
use_own_api_server() {
  on "$1" "sed -i 's,server: .*,server: https://127.0.0.1:6443,' /etc/kubernetes/{admin,kubelet}.conf &&
    systemctl restart kubelet" </dev/null
}

# add_network HOST...
add_network() {
  local host server=() dns=10.96.0.10
  [[ -z $KUBESPRAY ]] || server=(https://127.0.0.1:6443) dns=10.233.0.3
  for host; do on "$host" rm /etc/cni/net.d/10-lab.conflist </dev/null; done
  run_script "$1" network registry.k8s.io "$dns" "${server[@]}"
}

lab_cluster() {
  local host option endpoint etcd=() network=''
  STACKED='' SERVING_CERTS='' KUBESPRAY=''
  for option in "${@:2}"; do
    case $option in
      stacked) STACKED=1 ;;
      serving-certs) SERVING_CERTS=1 ;;
      kubespray) KUBESPRAY=1 ;;
      network) network=1 ;;
      etcd=?*) IFS=, read -ra etcd <<<"${option#*=}" ;;
      *) fail "a cluster's options are stacked, etcd=HOST,..., serving-certs, kubespray and network, not '$option'" ;;
    esac
  done
  LAB_KUBE=${LAB_KUBE:-$KUBERNETES_VERSION} use_release
  echo "$KUBE" >"$STATE/release"
  IFS=, read -ra CONTROL <<<"$1"
  endpoint=$(lab_address "${CONTROL[0]:-}")
  for host in "${CONTROL[@]}" "${etcd[@]}"; do
    on "$host" 'test ! -e /etc/kubernetes/kubelet.conf' </dev/null || fail "$host is not a blank, running host"
  done
  if ((${#CONTROL[@]} > 1)) && [[ -z $KUBESPRAY ]]; then
    exclusively start_balancer "${CONTROL[@]}"
    endpoint=$BRIDGE
  fi
  each prepare_control_plane "${CONTROL[@]}"
  if ((${#etcd[@]})); then
    start_etcd "${etcd[@]}"
    for host in "${CONTROL[@]}"; do
      copy_files "${etcd[0]}" "$host" "${ETCD_SSL#/}"/{ca,node-"${etcd[0]}"{,-key}}.pem
    done
  else
    etcd=("${CONTROL[@]}")
    [[ -n $STACKED ]] || start_etcd "${etcd[@]}"
  fi
  kubeadm_config "$endpoint" "${etcd[@]}" | on "${CONTROL[0]}" 'cat >kubeadm.yaml'
  run_kubeadm "${CONTROL[0]}" "kubeadm init --config kubeadm.yaml --skip-phases=addon $IGNORE_ETCD_VERSION"
  if ((${#CONTROL[@]} > 1)); then
    add_control_planes "${CONTROL[@]}"
    [[ -z $KUBESPRAY ]] || each use_own_api_server "${CONTROL[@]:1}"
  fi
  for host in "${CONTROL[@]}"; do run_script "$host" settle ${SERVING_CERTS:+serving-certs}; done
  [[ -z $network ]] || add_network "${CONTROL[@]}"
}
