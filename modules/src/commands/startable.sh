# shellcheck shell=sh
# Gives the errno of starting "$1", if there is one.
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
