# shellcheck shell=sh disable=SC2154 # it follows running.sh
# etcdctl, as the member that runs here.
grep -q "/$UNIT.service" "$process/cgroup" || fail "its etcd is not the unit $UNIT.service"
program=$(readlink "$process/exe")
program=${program% (deleted)}
PATH=${program%/*}:$PATH
has etcdctl || fail "it has no etcdctl"
control() {
  endpoint=$1
  shift
  env -i ETCDCTL_API=3 "$(command -v etcdctl)" --endpoints "$endpoint" --cacert "$ca" --command-timeout "${PATIENCE}s" \
    --cert "$(setting cert-file ETCD_CERT_FILE)" --key "$(setting key-file ETCD_KEY_FILE)" "$@"
}
own=$(setting advertise-client-urls ETCD_ADVERTISE_CLIENT_URLS)
own=${own%%,*}
