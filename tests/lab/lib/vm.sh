# shellcheck shell=bash
# Hosts that are QEMU virtual machines, with a kernel of their own: cgroup v2, swap, modules and sysctls are real.

vm_layer() { echo "$BUILD/vm-$(fingerprint lib/{layers,vm}.sh guest/vm-configure)"; }

build_vm() {
  # The default initramfs takes long to make, and longer to unpack under emulation.
  mkdir -p "$1/upper/etc/initramfs-tools/conf.d"
  printf 'MODULES=list\nCOMPRESS=gzip\nCOMPRESSLEVEL=1\nRESUME=none\n' >"$1/upper/etc/initramfs-tools/conf.d/lab"
  mkdir -p "$1/upper/usr/share/initramfs-tools/modules.d"
  printf 'virtio_pci\nvirtio_blk\next4\n' >"$1/upper/usr/share/initramfs-tools/modules.d/lab"
  install_layer "$1" linux-image-cloud-amd64 initramfs-tools udev
  in_layer "$1" "$BUILD/base" bash -s <"$SOURCE/guest/vm-configure"
  fetch_debs "$1/qemu" qemu-system-x86
  unpack_debs "$1/qemu"
}

vm_create() {
  local dir=$STATE/hosts/$1 layer
  layer=$(vm_layer)
  lock vm make_once "$layer" "the virtual machine, once" build_vm
  ln -s "$layer" "$dir/layer"
  mkdir -p "$dir/upper/etc/systemd/network"
  printf '[Match]\nName=eth0\n[Network]\nAddress=%s/16\nGateway=%s\n' "$(lab_address "$1")" "$BRIDGE" \
    >"$dir/upper/etc/systemd/network/lab.network"
  truncate -s 8G "$dir/disk"
  install -m 600 /dev/null "$dir/swap"
  truncate -s 256M "$dir/swap"
  mkswap -q "$dir/swap"
  # In the chroot, /mnt is the host's folder, and /mnt/root is the host's file tree without /proc.
  in_layer "$dir" "$layer/upper:$BUILD/base" mkfs.ext4 -q -d /mnt/root /mnt/disk
}

vm_start() {
  local port
  port=$(port_of "$(lab_address "$1")")
  ip -n "$NAME" tuntap add "$port" mode tap
  ip -n "$NAME" link set "$port" master br0 up
  spawn "$STATE/hosts/$1/machine" run_vm "$1" "$port"
}

# run_vm HOST PORT
run_vm() {
  local dir=$STATE/hosts/$1 qemu=$STATE/hosts/$1/layer/qemu boot=$STATE/hosts/$1/layer/upper/boot
  local accelerator=(-accel tcg -cpu qemu64)
  # KVM is not used inside another virtual machine, where it may be present and yet fail on an ordinary instruction.
  [[ ! -w /dev/kvm ]] || grep -qw hypervisor /proc/cpuinfo || accelerator=(-accel kvm -accel tcg -cpu max)
  use_loader "$qemu"
  detach QEMU_MODULE_DIR="$qemu/usr/lib/x86_64-linux-gnu/qemu" nsenter --net="/run/netns/$NAME" \
    "${LOADER[@]}" "$qemu/usr/bin/qemu-system-x86_64" -L "$qemu/usr/share/qemu" -L "$qemu/usr/share/seabios" \
    -no-user-config -nodefaults -display none -serial stdio "${accelerator[@]}" -smp 2 -m 2560 \
    -uuid "$(sed -E 's/(.{8})(.{4})(.{4})(.{4})/\1-\2-\3-\4-/' "$dir/upper/etc/machine-id")" \
    -kernel "$boot"/vmlinuz-* -initrd "$boot"/initrd.img-* \
    -append 'root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off' \
    -drive "file=$dir/disk,format=raw,if=virtio,cache=unsafe" \
    -drive "file=$dir/swap,format=raw,if=virtio,cache=unsafe" \
    -netdev "tap,id=lab,ifname=$2,script=no,downscript=no" \
    -device "virtio-net-pci,netdev=lab,romfile=,mac=$(mac_of "$(lab_address "$1")")" -device virtio-rng-pci
}

# Shuts a virtual machine down cleanly. Unlike a container, it has its own page cache, which a power cut would lose.
vm_shut_down() {
  alive "$STATE/hosts/$1/machine" || return 0
  # The connection may drop before the answer comes.
  on "$1" 'sync; systemctl poweroff' </dev/null 2>/dev/null || true
  await 120 has_exited "$STATE/hosts/$1/machine" || note "$1 did not shut down, so its power is cut"
}

lab_vm() { bring_up vm "$1"; }
