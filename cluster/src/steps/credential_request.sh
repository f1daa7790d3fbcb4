# shellcheck shell=sh
set -e
mkdir -p "${FILE%/*}"
umask 077
rm -f "$FILE.muster-key"
openssl ecparam -name prime256v1 -genkey -noout -out "$FILE.muster-key"
field request
openssl req -new -sha256 -key "$FILE.muster-key" -subj "$SUBJECT" ${NAMES:+-addext "subjectAltName=$NAMES"}
