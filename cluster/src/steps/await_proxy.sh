# shellcheck shell=sh
# This runs many times a second, so the cheap check comes first. ss is preferred because, to produce
# /proc/net/tcp, the kernel goes through its whole table of connections. 0A is LISTEN.
if listening=$(ss -Hltn "sport = :$PORT" 2>/dev/null); then
  [ -n "$listening" ] || exit 0
else
  grep -qs ":$(printf %04X "$PORT") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 || exit 0
fi
if has curl; then
  curl -q -gsk --noproxy '*' -m 3 -o /dev/null "https://127.0.0.1:$PORT/livez"
else
  timeout 3 openssl s_client -connect "127.0.0.1:$PORT" </dev/null >/dev/null
fi && field answers
true
