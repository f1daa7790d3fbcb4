# shellcheck shell=sh
# Restoring what a host had before the join. The file $BEFORE lists that, if this muster joined it.
existed_before_join() { grep -qsxF -- "$1" "$BEFORE"; }
is_packaged() { dpkg -S "$1" >/dev/null 2>&1 || rpm -qf "$1" >/dev/null 2>&1; }
belongs_to_host() { existed_before_join "$1" || is_packaged "$1"; }
delete_unless_host_owns() {
  for path; do [ ! -e "$path" ] || belongs_to_host "$path" || rm -f "$path"; done
}
note() { field "note $*"; }

# edit FILE SED_ARGUMENT...: rewrites the file in place, since /etc/hosts may be a mount point.
edit() {
  file=$1
  shift
  text=$(sed "$@" "$file") && printf '%s\n' "$text" >"$file"
}

# restore_files [KEPT_WORD]: restores the files that the join saved, except those whose paths
# contain that word.
restore_files() {
  for record in "$ORIGINALS"/*; do
    [ -d "$record" ] || continue
    path=$(cat "$record/path")
    case $path in *"${1:-//}"*) continue ;; esac
    if ! restore_original "$record" "$path" && [ -e "$record/original" ] && [ "$path" != /etc/hosts ]; then
      copy=${ORIGINALS%/*}/before-join$path
      mkdir -p "${copy%/*}" && chmod 700 "${ORIGINALS%/*}/before-join" && mv "$record/original" "$copy" || exit 1
      note "$path has been edited since the join, so it is left as it is; what it was before is in $copy"
    fi
    rm -rf "$record"
  done
}

# Removes the marked lines that restore_files does not cover: those that kubespray or cloud-init
# wrote, and those in files that others have edited since.
remove_blocks() {
  for shared in /etc/hosts /etc/dhclient.conf /etc/dhcp/dhclient.conf /etc/sysctl.conf; do
    for block in 'Ansible inventory hosts' 'Ansible entries' muster; do
      ! grep -qsx "# $block END" $shared || edit $shared "/^# $block BEGIN\$/,/^# $block END\$/d"
    done
  done
  ! grep -qs ' # muster$' /etc/hosts || edit /etc/hosts '/ # muster$/d'
}

restore_resolver_services() {
  cd /etc/NetworkManager/conf.d 2>/dev/null && {
    [ -s dns.conf ] || delete_unless_host_owns "$PWD/dns.conf"
    delete_unless_host_owns "$PWD/k8s.conf" "$PWD/calico.conf"
    # NetworkManager is only reloaded, since a restart could drop the address that SSH uses.
    ! systemctl -q is-active NetworkManager || systemctl reload NetworkManager
  }
  cd /
  if [ -e /etc/systemd/resolved.conf.d/kubespray.conf ]; then
    rm /etc/systemd/resolved.conf.d/kubespray.conf
    systemctl try-restart systemd-resolved
  fi
}

restore_system() {
  if grep -qs "^$TURNED_OFF" /etc/fstab; then
    sed -i --follow-symlinks "s/^$TURNED_OFF//" /etc/fstab
    swapon -a || note "its swap is back in /etc/fstab, but could not be turned on"
  fi
  [ -e "$BEFORE" ] || return 0
  mask=/etc/systemd/system/swap.target
  if [ -L $mask ] && ! existed_before_join $mask; then systemctl -q unmask swap.target; fi
  for unit in dphys-swapfile zramswap zram-config armbian-zram-config fapolicyd; do
    if existed_before_join "enabled $unit.service" && ! systemctl -q is-enabled $unit; then
      systemctl -q enable --now $unit || note "$unit could not be started again"
    fi
  done
  name=$(sed -n 's/^hostname //p' "$BEFORE")
  if [ -n "$name" ] && [ "$name" != "$HOST" ] && [ "$(uname -n)" = "$HOST" ]; then
    echo "$name" >/etc/hostname
    hostname -- "$name" || hostnamectl set-hostname -- "$name"
  fi
}
