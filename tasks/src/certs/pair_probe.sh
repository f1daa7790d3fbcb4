# shellcheck shell=sh
[ ! -f "$CERTIFICATE" ] || { field certificate; cat "$CERTIFICATE"; }
has openssl || { field no-openssl; exit 0; }
field public-key
# The empty passphrase makes an encrypted key fail, where it would wait for a terminal.
openssl pkey -in "$KEY" -passin pass: -pubout
true
