# shellcheck shell=sh
set -e
trap 'rm -f "$KEY.muster" "$CERTIFICATE.muster"' EXIT
rm -f "$CERTIFICATE.muster"
cat >"$CERTIFICATE.muster"
mv -f "$KEY.muster" "$KEY"
mv -f "$CERTIFICATE.muster" "$CERTIFICATE"
relabel "$KEY" "$CERTIFICATE"
