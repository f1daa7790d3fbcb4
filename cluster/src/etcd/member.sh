# shellcheck shell=sh
# Asks the running etcd for its settings, so that any layout serves.
[ "$(id -u)" = 0 ] || fail "muster needs root here; use -b, or log in as root"
has openssl || fail "it has no openssl"
process=$(grep -lx etcd /proc/[0-9]*/comm 2>/dev/null | head -n 1)
[ -n "$process" ] || fail "no etcd runs on it"
process=${process%/comm}
flags=$(tr '\0' '\n' <"$process/cmdline")
environment=$(tr '\0' '\n' <"$process/environ")
setting() {
  {
    printf '%s\n' "$flags" | sed -n -e "s/^--$1=//p" -e "/^--$1\$/{n;p;}"
    printf '%s\n' "$environment" | sed -n "s/^$2=//p"
    # In that file the client's section comes before the peer's.
    [ -z "${config:-}" ] || sed -n "s/^ *$1: *['\"]\{0,1\}\([^'\" ]*\).*/\1/p" "$config"
  } | head -n 1
}
config=$(setting config-file ETCD_CONFIG_FILE)
ca=$(setting trusted-ca-file ETCD_TRUSTED_CA_FILE)
[ -f "$ca" ] || fail "its etcd names no CA for clients"
url=$(setting listen-client-urls ETCD_LISTEN_CLIENT_URLS | tr , '\n' | sed -n 's,^https://\([^/]*\).*,\1,p' | head -n 1)
healthy() {
  printf 'GET /health HTTP/1.0\r\n\r\n' |
    timeout 8 openssl s_client -quiet -connect "$url" -cert "$1" -key "$2" 2>/dev/null | grep -q '"health": *"true"'
}
healthy "$(setting cert-file ETCD_CERT_FILE)" "$(setting key-file ETCD_KEY_FILE)" ||
  healthy "$(setting peer-cert-file ETCD_PEER_CERT_FILE)" "$(setting peer-key-file ETCD_PEER_KEY_FILE)" ||
  fail "its etcd at $url is not healthy"
field trusted; cat "$ca"
for key in "${ca%.*}-key.pem" "${ca%.*}.key"; do
  [ -f "$key" ] || continue
  field key-path; echo "$key"
  field public-key; openssl pkey -in "$key" -passin pass: -pubout
  break
done
true
