# shellcheck shell=sh
# Functions for restarting containerd safely. Copies of its old files, "$@", are kept on the host,
# so that the run after one that was killed can still restore them.
PREVIOUS=/var/lib/muster/containerd-previous-1
copy_of() { echo "$PREVIOUS/$(printf %s "$1" | sha256sum | cut -c1-32)"; }
delete_copies() {
  rm -rf $PREVIOUS
  rmdir ${PREVIOUS%/*} 2>/dev/null
  return 0
}
save() {
  # If containerd has started since the copies were saved, its current files are good, so the copies
  # are stale.
  started=/run/systemd/units/invocation:containerd.service
  if systemctl -q is-active containerd && [ -n "$(find $started -newer $PREVIOUS 2>/dev/null)" ]; then
    delete_copies
  fi
  mkdir -p $PREVIOUS && chmod 700 $PREVIOUS || exit 1
  for file; do
    copy=$(copy_of "$file")
    if [ -e "$copy" ] || [ -e "$copy.absent" ]; then continue; fi
    if [ -f "$file" ]; then cp -pL "$file" "$copy.new" && mv "$copy.new" "$copy"; else : >"$copy.absent"; fi || exit 1
  done
  ! systemctl -q is-active containerd || field active
}
dump() {
  text=$("$BINARY" --config "$CONFIG" config dump) || exit
  # For a file in an older format, early 2.0 releases print their defaults in place of its plugin
  # settings, so their dump is not used.
  if "$BINARY" --version | grep -q ' v\{0,1\}2\.0\.' && ! grep -Eqs '^ *version *= *3' "$CONFIG"; then text=; fi
  field dump
  printf '%s\n' "$text"
}
# Checks that the CRI plugin has loaded, because containerd starts even if a plugin fails.
confirm() {
  ctr=$(PATH=${BINARY%/*}:$PATH command -v ctr) || ctr=
  if [ -n "$ctr" ] && "$ctr" plugins ls | grep -E '[. ]cri[. ].* error *$' >/dev/null; then
    journalctl -q --no-pager -o cat -n 300 -u containerd | grep 'failed to load plugin.*cri' | tail -n 3 >&2
    fail "containerd started without its CRI plugin"
  fi
  delete_copies
}
roll_back() {
  for file; do
    copy=$(copy_of "$file")
    if [ -e "$copy.absent" ]; then
      rm -f "$file"
    elif [ -e "$copy" ] && ! cmp -s "$copy" "$file"; then
      file=$(readlink -f "$file")
      new=${file%/*}/.${file##*/}.muster
      cp -p "$copy" "$new" && mv -f "$new" "$file" && relabel "$file"
    fi || exit 1
  done
  systemctl daemon-reload
  systemctl reset-failed containerd 2>/dev/null
  [ -z "$ACTION" ] || systemctl "$ACTION" containerd || [ "$ACTION" = stop ] || exit 1
  delete_copies
}
