# shellcheck shell=sh
# Makes a lab host look like the kind of machine "$1", by covering parts of its /proc and /sys with plain files.
set -eu
# put PATH TEXT
put() { mkdir -p "${1%/*}"; printf '%b\n' "$2" >"$1"; }
# program NAME OUTPUT: a stand-in for a program that needs hardware.
program() { put "/usr/local/sbin/$1" "#!/bin/sh\ncat <<'END'\n$2\nEND"; chmod +x "/usr/local/sbin/$1"; }
# cpu NUMBER SOCKET CORE THREADS_OF_SOCKET CORES_OF_SOCKET FLAGS
cpu() {
  printf 'processor\t: %s\nvendor_id\t: GenuineIntel\nmodel name\t: Own CPU\nphysical id\t: %s\n' "$1" "$2"
  printf 'siblings\t: %s\ncore id\t\t: %s\ncpu cores\t: %s\nflags\t\t: %s\n\n' "$4" "$3" "$5" "$6"
}

if [ ! -d /run/real-proc ]; then
  mkdir /run/real-proc
  mount --rbind /proc /run/real-proc
  mount --make-rprivate /run/real-proc
  for folder in /proc /sys/block /sys/devices/virtual /sys/class; do mount -t tmpfs tmpfs "$folder"; done
  rm /run/systemd/container
fi
rm -rf /proc/* /sys/block/* /sys/devices/virtual/* /sys/class/* /dev/disk /usr/local/sbin/*
for name in self sys mounts meminfo uptime loadavg filesystems; do ln -s "/run/real-proc/$name" /proc/; done
put /proc/1/comm systemd
put /proc/cmdline 'ro console=tty0 console=ttyS0 title="two words" "a b"=c quiet'
{ cpu 0 0 0 2 1 'fpu vme'; cpu 1 0 0 2 1 'fpu vme'; cpu 2 1 0 2 1 'fpu vme'; cpu 3 1 0 2 1 'fpu vme'; } >/proc/cpuinfo
dmi=/sys/devices/virtual/dmi/id
put $dmi/product_name 'Own Server'
put $dmi/chassis_type 23

case $1 in
  KubeVirt | Nutanix | oVirt | Scaleway | 'Microsoft Corporation') put $dmi/sys_vendor "$1" ;;
  dom0) put /proc/xen/capabilities control_d ;;
  domU) put /proc/xen/capabilities ''; { cpu 0 0 0 8 4 fpu; cpu 1 0 0 8 4 fpu; } >/proc/cpuinfo ;;
  lxc) printf 'TERM=linux\0container=lxc\0' >/proc/1/environ; put $dmi/sys_vendor QEMU; put /proc/1/comm init ;;
  openvz) mkdir /proc/vz; put /proc/1/comm tini ;;
  vmware) rm -r $dmi; program dmidecode '# a remark\nVMware7,1' ;;
  metal)
    put /proc/modules 'kvm 1 0 - Live 0x0'
    put /sys/class/fc_host/host1/port_name 0x21000024ff52a9bb
    disk=/sys/devices/virtual/pci0000:00/0000:00:1f.2/host0/block/sda
    mapped=/sys/devices/virtual/block/dm-0
    for pair in size=41943040 removable=0 device/vendor=ATA 'device/model=Own Disk' device/serial=S123 \
      queue/logical_block_size=4096 queue/rotational=1 'queue/scheduler=none [mq-deadline]' \
      queue/discard_granularity=4096 queue/discard_max_hw_bytes=0 sda1/start=2048 sda1/size=1 \
      sda1/holders/dm-0/dm/name=data-logs; do
      put "$disk/${pair%%=*}" "${pair#*=}"
    done
    for pair in size=2097152 queue/logical_block_size=512 dm/name=data-logs slaves/sda1/size=1; do
      put "$mapped/${pair%%=*}" "${pair#*=}"
    done
    ln -s "..${disk#/sys}" "..${mapped#/sys}" /sys/block/
    mkdir -p /dev/disk/by-id /dev/disk/by-uuid /dev/disk/by-label /mnt/logs
    ln -s ../../sda /dev/disk/by-id/wwn-0x5000c500a1b2c3d4
    ln -s ../../sda /dev/disk/by-id/ata-Own_Disk_S123
    ln -s ../../sda1 /dev/disk/by-uuid/1111-2222
    ln -s ../../dm-0 '/dev/disk/by-label/the\x20logs'
    mount -t tmpfs -o size=1m /dev/mapper/data-logs /mnt/logs
    program lsblk '/dev/sda\n/dev/sda1              1111-2222\n/dev/mapper/data-logs  3333-4444'
    program lspci '0000:00:1f.2 SATA controller: Own Chip (rev 02)'
    program vgs '  data,1,1,0,wz--n-,20.00,19.00'
    program lvs '  logs,data,-wi-ao----,1.00,,,,,,,,'
    program pvs '  /dev/sda1,data,lvm2,a--,20.00,19.00'
    program facter '{"is_virtual": false, "os": {"name": "Own"}}' ;;
  *) exit 1 ;;
esac
