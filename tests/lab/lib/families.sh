# shellcheck shell=bash
# Hosts for trying modules and user data on.

build_tools() {
  install_layer "$1" python3 python3-apt python3-debian python3-venv cron git rsync unzip zip gnupg tzdata file
  rm -f "$1"/upper/etc/systemd/system/timers.target.wants/*
}

build_logins() {
  install_layer "$1" opendoas zsh fish tcsh openssh-client openssh-sftp-server
  rm -f "$1"/upper/etc/systemd/system/timers.target.wants/*
}

# sshd confines the user `boxed`, whose uid is 0, to a tree that holds BusyBox and nothing else.
build_busybox() {
  local box=$1/upper/srv/box applet
  mkdir -p "$box"/{bin,dev,etc,proc,root,sys} "$1"/upper/etc/ssh/sshd_config.d
  install -d -m 1777 "$box/tmp"
  cp "$BUILD/tools/bin/busybox" "$box/bin/"
  for applet in $("$box/bin/busybox" --list | grep -vx busybox); do ln -s busybox "$box/bin/$applet"; done
  { cat "$BUILD/base/etc/passwd"; echo 'boxed:*:0:0::/root:/bin/sh'; } | tee "$box/etc/passwd" >"$1/upper/etc/passwd"
  cp "$BUILD/base/etc/group" "$box/etc/"
  printf 'Match User boxed\n  ChrootDirectory /srv/box\n' >"$1/upper/etc/ssh/sshd_config.d/zz-box.conf"
  printf '/%s /srv/box/%s none rbind 0 0\n' dev dev proc proc sys sys >"$1/upper/etc/fstab"
}

# cloud-init is off until a test has given it a seed. The lab's own network and keys stay.
build_cloud() {
  install_layer "$1" cloud-init
  rm -f "$1"/upper/etc/systemd/system/timers.target.wants/*
  printf '%s\n' 'datasource_list: [NoCloud, None]' 'network: {config: disabled}' \
    'ssh_deletekeys: false' 'ssh_genkeytypes: [ed25519]' \
    'disable_root: false' 'locale: C.UTF-8' 'resize_rootfs: false' 'apt: {preserve_sources_list: true}' \
    >"$1/upper/etc/cloud/cloud.cfg.d/99-lab.cfg"
  touch "$1/upper/etc/cloud/cloud-init.disabled"
}

# family_create FAMILY HOST
family_create() {
  local layer
  layer=$BUILD/$1-$(fingerprint lib/{layers,families}.sh)
  lock "$1" make_once "$layer" "the $1 hosts, once" "build_$1"
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$2/lower"
}
