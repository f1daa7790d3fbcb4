# shellcheck shell=sh
set -e
folder=${KEY%/*}
mkdir -p "${folder%/*}/"
umask 077
mkdir -p "$folder"
rm -f "$KEY.muster"
openssl genrsa -out "$KEY.muster" "$BITS"
field request
openssl req -new -sha256 -key "$KEY.muster" -subj /CN=request
