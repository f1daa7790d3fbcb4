# shellcheck shell=sh
# Prints the errno with which starting "$1" would fail, or nothing if it can be started.
error=2
try() {
  if [ -f "$1" ] && [ -x "$1" ]; then exit 0; fi
  [ ! -e "$1" ] || error=13
}
case $1 in
  */*) try "$1" ;;
  *) IFS=:; for folder in $PATH; do try "$folder/$1"; done ;;
esac
printf '\036field error\n%s' "$error"
