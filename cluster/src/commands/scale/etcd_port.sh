# shellcheck shell=sh
# Connects to each ADDRESS/PORT in "$@", all at once, and prints those that cannot be reached.
dial() {
  # shellcheck disable=SC2016 # bash expands it
  output=$(timeout 4 bash -c 'exec 3<>"/dev/tcp/$0"' "$1" 2>&1)
  case $? in
    0 | 127) ;;
    124) echo "$1 no answer in 4 s" ;;
    *) echo "$1 ${output##*: }" ;;
  esac
}
field blocked
for address; do dial "$address" & done
wait
