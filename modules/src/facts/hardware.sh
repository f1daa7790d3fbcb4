# shellcheck shell=sh disable=SC2154
# The subsets `hardware` and `virtual`.

# Runs stat in the background, so that a hung mount, where stat cannot even be killed, does not
# block the script.
measure_mounts() {
  {
    timeout -s KILL "$((_m_timeout + 1))" stat -f -c 'size %S %s %b %a %c %d %n' "$@"
    printf 'answered %s\n' "$@"
  } &
}

gather_mounts() {
  set --
  block_devices=$(lsblk --list --noheadings --paths --output NAME,UUID --exclude 2)
  field uuids
  printf '%s\n' "$block_devices"
  while read -r device point _; do
    case $device in /* | \\* | *:/*) ;; *) continue ;; esac
    # shellcheck disable=SC2059 # the kernel's octal escapes are those of a format
    case $point in *\\*) point=$(printf "$(printf %s "$point" | sed 's/%/%%/g')") ;; esac
    set -- "$@" "$point"
    # lsblk lists each device under one name only.
    case $block_devices in *"$device "*) continue ;; esac
    if [ -b "$device" ] && has udevadm; then
      printf '%s %s\n' "$device" "$(udevadm info --query property --name "$device" | sed -n 's/^ID_FS_UUID=//p')"
    fi
  done </proc/self/mounts
  [ $# != 0 ] && has timeout || return
  field sizes
  # One stat covers all the mounts. If a mount does not answer, each mount gets a stat of its own.
  (measure_mounts "$@") | timeout 1 cat && return
  (for point; do measure_mounts "$point"; done) | timeout "$_m_timeout" cat
}

gather_lvm() {
  has vgs && [ "$(id -u)" = 0 ] || return
  for program in vgs lvs pvs; do
    field "$program"
    "$program" --noheadings --nosuffix --units g --separator ,
  done
}

gather_hardware() {
  show_files /proc/meminfo /proc/uptime /proc/self/mounts /proc/self/mountinfo /sys/block/*/size \
    /sys/block/*/removable /sys/block/*/dm/name /sys/block/*/*/start /sys/block/*/*[0-9]/size \
    /sys/block/*/device/model /sys/block/*/device/vendor /sys/block/*/device/serial /sys/block/*/device/sas_address \
    /sys/block/*/device/sas_device_handle /sys/block/*/queue/rotational /sys/block/*/queue/scheduler \
    /sys/block/*/queue/logical_block_size /sys/block/*/queue/discard_granularity /sys/block/*/queue/discard_max_hw_bytes
  show_existing /sys/block/*/holders/dm-* /sys/block/*/*[0-9]/holders/dm-* /sys/block/*/slaves/*
  show_links /sys/block/* /dev/disk/by-id/* /dev/disk/by-uuid/* /dev/disk/by-label/*
  show_output pci lspci -D
  if has sg_inq; then
    field sg_inq
    for disk in /sys/block/*; do
      # Loop devices and their like have no serial number to ask for.
      [ -e "$disk/device" ] || [ -e "$disk/dm" ] || continue
      show_output "inquiry ${disk##*/}" sg_inq "/dev/${disk##*/}"
    done
  fi
  if [ ! -e /sys/devices/virtual/dmi/id/product_name ]; then
    for keyword in $_m_dmi_keywords; do show_output "dmi $keyword" dmidecode -s "$keyword" || break; done
  fi
  gather_lvm
  gather_mounts
}

gather_virtual() {
  show_files /proc/1/cgroup /proc/modules /proc/xen/capabilities /run/systemd/container
  # Only `container` is printed, because the rest of process 1's environment may hold secrets.
  if [ -r /proc/1/environ ]; then field container; tr '\0' '\n' </proc/1/environ | grep '^container='; fi
  show_output product dmidecode -s system-product-name
  [ ! -e /proc/sysinfo ] || show_output lscpu lscpu
  if [ -d /rhev ] && grep -qsx -e vdsm -e vdsmd /proc/[0-9]*/comm; then field vdsm; fi
}
