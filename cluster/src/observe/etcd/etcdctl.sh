# shellcheck shell=sh disable=SC2154 # it follows running.sh
# Defines etcdctl_at, which runs etcdctl against an endpoint with the local member's certificate.
binary=$(readlink "$process/exe")
binary=${binary% (deleted)}
if grep -q "/$UNIT.service" "$process/cgroup"; then
  PATH=${binary%/*}:$PATH
else
  # kubeadm's static pod has etcdctl in its image, and its certificates at the host's own paths.
  [ -f /etc/kubernetes/manifests/etcd.yaml ] || fail "its etcd is not the unit $UNIT.service"
  PATH=$process/root${binary%/*}:$PATH
fi
has etcdctl || fail "it has no etcdctl"
etcdctl_at() {
  endpoint=$1
  shift
  env -i ETCDCTL_API=3 "$(command -v etcdctl)" --endpoints "$endpoint" --cacert "$ca" \
    --command-timeout "${TIMEOUT}s" \
    --cert "$(setting cert-file ETCD_CERT_FILE)" --key "$(setting key-file ETCD_KEY_FILE)" "$@"
}
local_url=$(setting advertise-client-urls ETCD_ADVERTISE_CLIENT_URLS)
local_url=${local_url%%,*}
