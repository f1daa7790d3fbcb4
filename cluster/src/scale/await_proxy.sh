# shellcheck shell=sh
if has curl; then
  curl -q -gsk --noproxy '*' -m 3 -o /dev/null "https://127.0.0.1:$PORT/livez"
else
  timeout 3 openssl s_client -connect "127.0.0.1:$PORT" </dev/null >/dev/null
fi && field answers
true
