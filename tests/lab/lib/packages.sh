# shellcheck shell=bash
# Hosts for trying apt's and pip's modules on.

build_packages() {
  install_layer "$1" python3 python3-{apt,debian,packaging,pip,venv} virtualenv gnupg aptitude zip
  rm -f "$1"/upper/etc/systemd/system/timers.target.wants/*
  # The apt module prefers aptitude where it finds it. A test that wants it links to aptitude-curses.
  rm "$1/upper/usr/bin/aptitude"
}

# packages_create HOST
packages_create() {
  local layer
  layer=$BUILD/packages-$(fingerprint lib/{layers,packages}.sh)
  lock packages make_once "$layer" "the hosts for package modules, once" build_packages
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$1/lower"
}
