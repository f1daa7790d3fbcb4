# shellcheck shell=bash
# Debian packages for the lab, whatever distribution the machine runs.

SUITE=bookworm

# Installs the only packages that the machine itself needs. The lab's own programs (systemd-nspawn, nginx, QEMU...)
# are unpacked into the build, not installed.
install_prerequisites() {
  local missing=() pair
  for pair in mmdebstrap:mmdebstrap ip:iproute2 ssh:openssh-client curl:curl openssl:openssl; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || missing+=(debian-archive-keyring)
  [[ -e /etc/ssl/certs/ca-certificates.crt ]] || missing+=(ca-certificates)
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || fail "needs Debian or Ubuntu, for ${missing[*]}"
  note "installing ${missing[*]}"
  # One broken third-party source must not stop an install from the others.
  apt-get update -qq >&2 || true
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# Prints the Debian mirror's URL. On a machine with no Debian source it prints nothing, and mmdebstrap chooses one.
debian_mirror() {
  if [[ -n ${MUSTER_LAB_DEBIAN_MIRROR:-} ]]; then
    echo "$MUSTER_LAB_DEBIAN_MIRROR"
  else
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n '/^http/{p;q}' || true
  fi
}

# Prints the network settings of the machine's apt, without its sources, pins and hooks.
apt_transport() {
  apt-config dump | grep -E '^Acquire::(https?::|Check-|ForceIPv)' || true
  echo 'Acquire::Retries "3"; Acquire::Languages "none"; APT::Sandbox::User "root";'
}

# apt_get SUITE ARGUMENT...: apt-get on a Debian suite, with the hosts' packages counted as installed.
apt_get() {
  local suite=$1 dir=$BUILD/apt/$1 mirror; shift
  mkdir -p "$dir"/{etc/apt/{apt.conf,preferences,sources.list,trusted.gpg}.d,var/lib/apt/lists/partial,var/cache/apt}
  {
    apt_transport
    echo "Dir \"$dir\"; Dir::State::status \"$BUILD/base/var/lib/dpkg/status\"; APT::Install-Recommends \"false\";"
    # The hosts' keyring is current where the machine's may be too old for later suites.
    echo "Dir::Etc::trusted \"$BUILD/base/usr/share/keyrings/debian-archive-keyring.gpg\";"
  } >"$dir/config"
  if [[ $suite == "$SUITE" ]]; then
    cp "$BUILD/sources.list" "$dir/etc/apt/"
  else
    mirror=$(grep -om1 '[a-z+]*://[^ ]*' "$BUILD/sources.list")
    echo "deb $mirror $suite main" >"$dir/etc/apt/sources.list"
  fi
  APT_CONFIG=$dir/config apt-get -qq -y "$@"
}

# fetch_debs DIR PACKAGE...: downloads the packages and whatever they need that hosts lack.
fetch_debs() {
  mkdir -p "$1/partial"
  apt_get "$SUITE" update --error-on=any
  apt_get "$SUITE" install --download-only -o "Dir::Cache::archives=$1" "${@:2}"
}

# unpack_debs DIR: unpacks the packages in DIR there, and deletes them.
unpack_debs() {
  local deb
  for deb in "$1"/*.deb; do
    dpkg-deb -x "$deb" "$1"
    rm "$deb"
  done
}

# unpack_from SUITE DIR PACKAGE...: unpacks just these packages.
unpack_from() {
  mkdir -p "$2"
  apt_get "$1" update --error-on=any && (cd "$2" && apt_get "$1" download "${@:3}") && unpack_debs "$2"
}

# use_loader [TREE]: sets LOADER, a command prefix that runs an unpacked program with the hosts' libraries and TREE's.
use_loader() {
  local tree libraries=
  for tree in "$BUILD/base" "${1:-$BUILD/tools}"; do
    libraries+=$tree/lib/x86_64-linux-gnu:$tree/usr/lib/x86_64-linux-gnu:$tree/usr/lib/x86_64-linux-gnu/systemd:
  done
  LOADER=("$BUILD/base/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" --library-path "${libraries%:}")
}

# run_unpacked PROGRAM [ARGUMENT...]
run_unpacked() {
  use_loader "$BUILD/tools"
  "${LOADER[@]}" "$@"
}
