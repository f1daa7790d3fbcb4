# shellcheck shell=sh
# GNU's stat and BusyBox's both have these.
FORM='%f|%u|%g|%s|%i|%d|%h|%b|%o|%t|%T|%X|%Y|%Z|%x|%y|%z|%U|%G|'
look() {
  field umask; umask
  if [ -L "$1" ]; then
    field link; readlink "$1"
    field real; readlink -m "$1" 2>/dev/null || readlink -f "$1"
    field own; stat -c "$FORM" "$1" || exit
  fi
  if [ -e "$1" ]; then
    field entry; stat -L -c "$FORM" "$1" || exit
    return
  fi
  near=$1
  until [ -e "$near" ] || [ "$near" = . ]; do
    case $near in
      */*) near=${near%/*}; near=${near:-/} ;;
      *) near=. ;;
    esac
  done
  [ ! -d "$near" ] || [ -x "$near" ] || fail "Permission denied: $1"
  field nearest; printf '%s\n' "$near"
}
