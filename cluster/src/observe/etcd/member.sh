# shellcheck shell=sh disable=SC2154 # it follows running.sh
health_of "$url" | grep -q '"health": *"true"' || fail "its $UNIT at $url is not healthy"
field trusted; cat "$ca"
for key in "${ca%.*}-key.pem" "${ca%.*}.key"; do
  [ -f "$key" ] || continue
  field key-path; echo "$key"
  field public-key; openssl pkey -in "$key" -passin pass: -pubout
  break
done
true
