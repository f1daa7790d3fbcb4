# shellcheck shell=sh
# The arguments come in threes: a file under /proc/sys, its value, and the condition for writing it.
while [ $# -gt 0 ]; do
  value=$2
  case $3 in
    present) [ -f "$1" ] ;;
    lower) [ -f "$1" ] && [ "$(cat "$1")" -lt "$2" ] ;;
    ports) reserved=$(cat "$1") && value=${reserved:+$reserved,}$2 ;;
    *) [ "$(cat "$1")" != "$2" ] ;;
  esac && { echo "$value" >"$1" || fail "the kernel refused $value for $1"; }
  shift 3
done
