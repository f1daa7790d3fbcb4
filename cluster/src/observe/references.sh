# shellcheck shell=sh
folder=${MAIN%/*}
case $BINARY in
  containerd) set -- "$MAIN" "$folder/containerd-shim-runc-v2" "$folder/ctr" ;;
  cni) set -- "$folder"/* ;;
  *) set -- "$MAIN" ;;
esac
field digests
for file; do [ ! -f "$file" ] || echo "$(digest sha256 "$file") ${file##*/}"; done
