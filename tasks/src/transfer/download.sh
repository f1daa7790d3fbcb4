# shellcheck shell=sh
# Downloads files into STAGE, all at once. The arguments are pairs of a file's name and its request
# for curl.
fetch() {
  failures=0
  while :; do
    output=$(printf '%s\n' "$2" | curl -q -K - -gfsSL ${INSECURE:+-k} --retry 2 --connect-timeout 15 \
      --speed-limit 1024 --speed-time 30 -D "$1.headers" -o "$1" 2>&1) && : >"$1.done" && return
    # Retry if the connection was refused, cut short or reset. curl's own retries cover none of
    # these.
    case $? in 7 | 18 | 52 | 56 | 92) ;; *) break ;; esac
    [ $((failures += 1)) -lt "$TRIES" ] || break
    sleep 1
  done
  printf '%s\n' "$output" >&2
}
# Prints the progress of the first file that is still downloading.
report_progress() {
  for name in $names; do
    if [ -e "$STAGE/$name.done" ] || [ ! -e "$STAGE/$name" ]; then continue; fi
    total=$(sed -n 's/^content-length: *\([0-9]*\).*/\1/Ip' "$STAGE/$name.headers" | tail -n 1)
    echo "progress $name $(wc -c <"$STAGE/$name") $total"
    return
  done
}
names=
fetches=
while [ $# -gt 0 ]; do
  # One write for each line, so that the lines of several downloads do not mix.
  fetch "$STAGE/$1" "$2" 2>&1 | while IFS= read -r line; do printf 'failed %s %s\n' "$1" "$line"; done &
  names="$names $1"
  fetches="$fetches $!"
  shift 2
done
while sleep 0.25; do report_progress; done 2>/dev/null &
reporter=$!
trap 'kill $reporter' EXIT
# shellcheck disable=SC2086 # the words are numbers
wait $fetches
for name in $names; do [ ! -e "$STAGE/$name.done" ] || echo "done $name"; done
