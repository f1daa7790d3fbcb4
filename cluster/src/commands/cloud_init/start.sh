# shellcheck shell=sh
# Finds the machine's name and addresses. `put` writes a file with those in place of the
# placeholders.
[ "$(uname -m)" = "$MACHINE" ] || fail "this is for $MACHINE machines; make it anew with --like"
[ ! -s /etc/kubernetes/kubelet.conf ] || [ -e "$0.begun" ] || fail "this machine has joined a cluster already"
touch "$0.begun"
source_of() { ip route get "$1" 2>/dev/null | sed -n 's/.* src \([^ ]*\).*/\1/p'; }
own="s/$NAME/$(uname -n | tr '[:upper:]' '[:lower:]')/g"
[ -e "$RESOLV_CONF" ] || RESOLV_CONF=/etc/resolv.conf
put() {
  mkdir -p "${1%/*}" && { [ -e "$1" ] || install -m "$2" /dev/null "$1"; } || return
  kept=${1%/*}/.${1##*/}.before-muster
  [ -n "${4:-}" ] || [ ! -s "$1" ] || [ -e "$kept" ] || cp -p "$1" "$kept" || return
  if [ -z "${4:-}" ]; then chmod "$2" "$1" && : >"$1"; elif [ -s "$1" ]; then echo >>"$1"; fi
  addresses="s/$ADDRESS/$(source_of "$ADDRESS")/g; s/$ADDRESS6/$(source_of "$ADDRESS6")/g"
  printf %s "$3" | sed "$own; $addresses; s,@RESOLV_CONF@,$RESOLV_CONF," >>"$1"
}
