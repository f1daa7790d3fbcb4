# shellcheck shell=sh
# Asked many times a second, so the cheap question comes first. 0A is LISTEN.
grep -qs ":$(printf %04X "$PORT") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 || exit 0
if has curl; then
  curl -q -gsk --noproxy '*' -m 3 -o /dev/null "https://127.0.0.1:$PORT/livez"
else
  timeout 3 openssl s_client -connect "127.0.0.1:$PORT" </dev/null >/dev/null
fi && field answers
true
