# shellcheck shell=sh disable=SC2154 # it follows running.sh
# Defines etcdctl_at, which runs etcdctl against an endpoint with the local member's certificate.
grep -q "/$UNIT.service" "$process/cgroup" || fail "its etcd is not the unit $UNIT.service"
binary=$(readlink "$process/exe")
binary=${binary% (deleted)}
PATH=${binary%/*}:$PATH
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
