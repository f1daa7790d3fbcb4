# shellcheck shell=sh disable=SC2016,SC2154
# Connects to "$1" on port "$2", for a host whose sshd does not forward connections.
if has bash; then
  timeout "$SECONDS_ALLOWED" bash -c \
    'exec 3<>"/dev/tcp/$1/$2" && printf "\036field banner\n" && [ -n "$3" ] && cat <&3' \
    - "$1" "$2" "$READ"
elif has nc; then
  if banner=$(nc -w "$SECONDS_ALLOWED" "$1" "$2" </dev/null); then field banner; printf %s "$banner"; fi
else
  fail "sshd forbids forwarding, and the host has neither bash nor nc to try a port with"
fi
exit 0
