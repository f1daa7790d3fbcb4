# shellcheck shell=sh disable=SC2034,SC2013 # other scripts follow it, and process ids are words
# Reads the settings of the running etcd of UNIT from its process, so that any layout works.
[ "$(id -u)" = 0 ] || fail "muster needs root here; use -b, or log in as root"
process=
# Pick the right process: kubespray may run a second etcd for events, and a pod may run etcd too.
for found in $(grep -lx etcd /proc/[0-9]*/comm 2>/dev/null | cut -d/ -f3); do
  case $(cat "/proc/$found/cgroup" 2>/dev/null) in
    */"$UNIT".service*) process=/proc/$found && break ;;
    */etcd-events.service*) continue ;;
    *kubepods*) [ ! -e /etc/etcd.env ] || [ -e /etc/kubernetes/manifests/etcd.yaml ] || continue ;;
  esac
  [ "$UNIT" != etcd ] || process=${process:-/proc/$found}
done
[ -n "$process" ] || [ -z "${MAY_BE_ABSENT:-}" ] || exit 0
[ -n "$process" ] || fail "no $UNIT runs on it"
has openssl || fail "it has no openssl"
flags=$(tr '\0' '\n' <"$process/cmdline")
environment=$(tr '\0' '\n' <"$process/environ")
setting() {
  {
    printf '%s\n' "$flags" | sed -n -e "s/^--$1=//p" -e "/^--$1\$/{n;p;}"
    printf '%s\n' "$environment" | sed -n "s/^$2=//p"
    # In the config file the client section comes before the peer section, so the first match is the
    # client's.
    [ -z "${config:-}" ] || sed -n "s/^ *$1: *['\"]\{0,1\}\([^'\" ]*\).*/\1/p" "$config"
  } | head -n 1
}
config=$(setting config-file ETCD_CONFIG_FILE)
ca=$(setting trusted-ca-file ETCD_TRUSTED_CA_FILE)
[ -f "$ca" ] || fail "its etcd names no CA for clients"
url=$(setting listen-client-urls ETCD_LISTEN_CLIENT_URLS | tr , '\n' |
  sed -n 's,^https://\([^/]*\).*,\1,p' | head -n 1)
# http_request ADDRESS REQUEST: sends an HTTP request with the member's serving certificate, or else
# its peer certificate. One of them is also valid as a client certificate.
http_request() {
  for side in '' peer-; do
    prefix=ETCD_${side:+PEER_}
    printf '%b' "$2" | timeout "$TIMEOUT" openssl s_client -quiet -connect "$1" 2>/dev/null \
      -cert "$(setting "${side}cert-file" "${prefix}CERT_FILE")" \
      -key "$(setting "${side}key-file" "${prefix}KEY_FILE")" |
      grep '^{' && return
  done
}
health_of() { http_request "$1" 'GET /health HTTP/1.0\r\n\r\n'; }
