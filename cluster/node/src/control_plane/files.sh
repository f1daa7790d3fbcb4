# shellcheck shell=sh
# Prints each file in "$@", and all files in the FOLDERS, with their modes. Logs and kubeadm's
# copies of old data are left out.
[ "$(id -u)" = 0 ] || fail "muster needs root here; use -b, or log in as root"
show() {
  [ -f "$1" ] || return 0
  [ "$(stat -Lc %s "$1")" -le "$MAX_BYTES" ] || { field "too-large $1"; return; }
  field "file $(stat -Lc %a "$1") $1"
  cat "$1" || exit
}
for path; do show "$path"; done
printf '%s\n' "$FOLDERS" | while IFS= read -r folder; do
  [ ! -d "$folder" ] || find -H "$folder" -path /etc/kubernetes/tmp -prune -o ! -name '*.log' ! -name '*.log.gz' -print
done | while IFS= read -r path; do show "$path"; done
