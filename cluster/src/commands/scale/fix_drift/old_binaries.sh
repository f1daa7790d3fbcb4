# shellcheck shell=sh
# Keeps the binaries that are about to be replaced, until the node is healthy with the new ones.
# STEP says what to do.
set -e
kept=$BIN_DIR/.muster-previous

# New binaries are renamed into place, so a hard link keeps the old content.
save() {
  rm -rf "$kept" "$kept.new"
  mkdir -m 700 "$kept.new"
  for file in "$BIN_DIR"/containerd* "$BIN_DIR/ctr" "$BIN_DIR/runc" "$BIN_DIR/kubelet" "$BIN_DIR/kubeadm"; do
    [ ! -e "$file" ] || ln "$file" "$kept.new/" || cp -Pp "$file" "$kept.new/"
  done
  mv "$kept.new" "$kept"
}

restore() {
  for file in "$kept"/*; do
    now=$BIN_DIR/${file##*/}
    [ ! -e "$file" ] || [ "$(stat -c %i "$file")" = "$(stat -c %i "$now")" ] || mv -f "$file" "$now"
  done
  rm -rf "$kept"
}

case $STEP in
  save) save ;;
  save_once) [ -d "$kept" ] || save ;;
  restore) restore ;;
  discard) rm -rf "$kept" ;;
esac
