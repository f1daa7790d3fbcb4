# shellcheck shell=sh
# GNU's stat and BusyBox's both support these format codes.
FORM='%f|%u|%g|%s|%i|%d|%h|%b|%o|%t|%T|%X|%Y|%Z|%x|%y|%z|%U|%G|'
inspect() {
  field umask; umask
  if [ -L "$1" ]; then
    field link; readlink "$1"
    field real; readlink -m "$1" 2>/dev/null || readlink -f "$1"
    field lstat; stat -c "$FORM" "$1" || exit
  fi
  if [ -e "$1" ]; then
    entry=$(stat -L -c "$FORM" "$1") || exit
    field entry; printf '%s\n' "$entry"
    entry_size=${entry#*|*|*|}
    entry_size=${entry_size%%|*}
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
# Prints the checksum of the file "$2" by the algorithm "$1". `inspect` must have just run on that
# file, to set its size. OpenSSL is slower to start, but uses the processor's hashing instructions
# where coreutils may not.
sum_of() {
  if [ "${entry_size:-0}" -gt 1000000 ] && openssl dgst "-$1" -r <"$2" 2>/dev/null; then return; fi
  "$1sum" <"$2"
}
