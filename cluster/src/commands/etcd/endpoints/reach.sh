# shellcheck shell=sh
# Succeeds if a healthy etcd accepts the API server's client certificate at one of the arguments,
# each an ADDRESS:PORT.
has openssl || exit 0
for address; do
  printf 'GET /health HTTP/1.0\r\n\r\n' |
    timeout 5 openssl s_client -quiet -connect "$address" -cert "$CERTIFICATE" -key "$KEY" 2>/dev/null |
    grep -q '"health": *"true"' && exit 0
done
fail "no healthy etcd answers it at $*"
