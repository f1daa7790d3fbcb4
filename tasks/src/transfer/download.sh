# shellcheck shell=sh
request=$(cat)
while sleep 0.25; do
  total=$(sed -n 's/^content-length: *\([0-9]*\).*/\1/Ip' "$FILE.headers" | tail -n 1)
  echo "progress $(wc -c <"$FILE") $total"
done 2>/dev/null &
reporter=$!
trap 'kill $reporter' EXIT
failures=0
while :; do
  said=$(printf '%s\n' "$request" | curl -q -K - -gfsSL ${INSECURE:+-k} --retry 2 --connect-timeout 15 \
    --speed-limit 1024 --speed-time 30 -D "$FILE.headers" -o "$FILE" 2>&1) && exit 0
  # Refused, cut short, or reset: curl's own retries cover none of these.
  case $? in 7 | 18 | 52 | 56 | 92) ;; *) break ;; esac
  [ $((failures += 1)) -lt "$TRIES" ] || break
  sleep 1
done
fail "$said"
