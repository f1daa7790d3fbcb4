# shellcheck shell=sh
# Puts a node's staged binaries in place, or its old ones back. STEP says which. Each file that is
# about to change is first kept under previous/kept, or noted under previous/absent, by its path.
set -e
previous=$FOLDER/previous

# place FROM TO: replaces TO in one step. A hard link takes no space, but needs one file system.
place() {
  [ "$(stat -c %d:%i "$1")" != "$(stat -c %d:%i "$2" 2>/dev/null)" ] || return 0
  mkdir -p "${2%/*}"
  rm -f "$2.muster-new"
  { [ "${3:-}" != copy ] && ln -P "$1" "$2.muster-new" 2>/dev/null; } || cp -Pp "$1" "$2.muster-new"
  mv -f "$2.muster-new" "$2"
}

# keep PATH [copy]: a file that is edited in place must be copied. What an earlier run kept stays.
keep() {
  for kept in "$previous/kept$1" "$previous/absent$1"; do
    if [ -e "$kept" ] || [ -L "$kept" ]; then return 0; fi
  done
  if [ -e "$1" ] || [ -L "$1" ]; then
    place "$1" "$previous/kept$1" "${2:-}"
  else
    mkdir -p "$previous/absent${1%/*}"
    : >"$previous/absent$1"
  fi
}

# The arguments are the staged folders.
replace() {
  [ -n "$IS_RESUMED" ] || rm -rf "$previous"
  (umask 077 && mkdir -p "$previous")
  # instance-config.yaml stays after a rollback. kubeadm deletes the Node's annotation that it
  # replaces, and cannot run again with neither.
  for file in config.yaml kubeadm-flags.env; do keep "/var/lib/kubelet/$file" copy; done
  for staged; do
    case ${staged##*/} in cni-*) destination=$CNI_DIR ;; *) destination=$BIN_DIR ;; esac
    for file in "$staged"/*; do
      keep "$destination/${file##*/}"
      place "$file" "$destination/${file##*/}"
      relabel "$destination/${file##*/}"
    done
  done
  [ -n "$KUBELET_COMMAND" ] || return 0
  keep "$DROP_IN" copy
  printf '# muster upgrade wrote this, in format 1.\n[Service]\nExecStart=\nExecStart=%s\n' "$KUBELET_COMMAND" \
    >"$FOLDER/drop-in"
  place "$FOLDER/drop-in" "$DROP_IN" copy
  relabel "$DROP_IN"
  systemctl daemon-reload
}

paths_in() { [ ! -d "$1" ] || (cd "$1" && find . ! -type d ! -name '*.muster-new' | cut -c2-); }

restore() {
  paths_in "$previous/kept" | while read -r path; do
    place "$previous/kept$path" "$path"
    relabel "$path"
  done
  paths_in "$previous/absent" | while read -r path; do rm -f "$path"; done
  systemctl daemon-reload
  rm -rf "$previous"
}

case $STEP in
  replace) replace "$@" ;;
  restore) restore ;;
  tidy) rm -rf "$FOLDER" ;;
esac
