# shellcheck shell=sh
# Prints what the host has for an HTTP request to the server "$1": curl, proxies, .netrc and CAs.
! has curl || field curl
for name in HTTP_PROXY HTTPS_PROXY FTP_PROXY NO_PROXY http_proxy https_proxy ftp_proxy no_proxy NETRC; do
  eval "[ -z \"\${$name+set}\" ] || { field $name; printf %s \"\$$name\"; }"
done
! grep -qswF -e "$1" -e default "${NETRC:-$HOME/.netrc}" || field in_netrc
for file in "$SSL_CERT_FILE" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \
  /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem; do
  [ -f "$file" ] || continue
  field ca_bundle
  printf %s "$file"
  break
done
