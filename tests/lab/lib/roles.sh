# shellcheck shell=bash
# Hosts for public roles, with a folder of the packages that those install as a second source for apt.

build_roles() {
  local debs=$1/upper/srv/debs
  install_layer "$1" python3 python3-apt python3-debian
  rm -f "$1"/upper/etc/systemd/system/timers.target.wants/*
  fetch_debs "$debs" nginx postgresql python3-psycopg2 locales gnupg lsb-release acl openssh-client \
    prometheus-node-exporter
  (cd "$debs" && run_unpacked "$BUILD/tools/usr/bin/apt-ftparchive" packages . >Packages)
  echo 'Suite: roles' >"$debs/Release"
  printf 'SHA256:\n %s %s Packages\n' "$(sha256 "$debs/Packages")" "$(stat -c %s "$debs/Packages")" >>"$debs/Release"
  echo "Date: $(date -Ru)" >>"$debs/Release"
  mkdir -p "$1/upper/etc/apt/sources.list.d"
  echo 'deb [trusted=yes] file:/srv/debs ./' >"$1/upper/etc/apt/sources.list.d/roles.list"
}

# roles_create HOST
roles_create() {
  local layer
  layer=$BUILD/roles-$(fingerprint lib/{layers,roles}.sh)
  lock roles make_once "$layer" "the hosts for public roles, once" build_roles
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$1/lower"
}

build_hardening() {
  install_layer "$1" python3 acl openssh-client ufw policycoreutils-python-utils selinux-policy-default
}

# hardening_create HOST
hardening_create() {
  local layer
  layer=$BUILD/hardening-$(fingerprint lib/{layers,roles}.sh)
  lock hardening make_once "$layer" "the hosts for hardening roles, once" build_hardening
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$1/lower"
}
