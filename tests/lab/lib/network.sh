# shellcheck shell=bash
# An instance's network: a bridge in a namespace with no route out, and a namespace for each container host.

in_network() { nsenter --net="/run/netns/$NAME" "$@"; }
require_instance() {
  [[ -e $STATE/open && -e /run/netns/$NAME ]] || fail "lab '$NAME' is not up; 'lab up' or 'lab serve' starts it"
}

add_namespace() {
  ip netns add "$1"
  ip -n "$1" link set lo up
  # Turn IP forwarding off, since a new namespace copies the machine's setting.
  nsenter --net="/run/netns/$1" sh -c 'echo 0 >/proc/sys/net/ipv4/ip_forward'
}

delete_namespace() { [[ ! -e /run/netns/$1 ]] || ip netns del "$1"; }

open_instance() {
  if [[ -e $STATE/open && -e /run/netns/$NAME ]]; then return; fi
  # Remove whatever a killed run or a restart of the machine left.
  remove_instance
  [[ ! -e /run/netns/$NAME ]] ||
    fail "the network namespace '$NAME' is not this lab's; set MUSTER_LAB_NAME to another name"
  mkdir -p "$STATE"/{hosts,servers,mirror,mirror.upper,mirror.work}
  touch "$STATE"/{known_hosts,http.log,proxy.log}
  lock build ensure_build "$BUILD"
  add_namespace "$NAME"
  # The bridge gets a fixed MAC address. Otherwise it takes a port's, which changes as hosts come and go.
  ip -n "$NAME" link add br0 address "$(mac_of "$BRIDGE")" type bridge
  ip -n "$NAME" addr add "$BRIDGE/16" dev br0
  ip -n "$NAME" link set br0 up
  # The mirror is an overlay, so that tests can corrupt this instance's files without changing the build.
  mount -t overlay overlay \
    -o "lowerdir=$BUILD/mirror,upperdir=$STATE/mirror.upper,workdir=$STATE/mirror.work,index=off" "$STATE/mirror"
  printf '127.0.0.1 localhost %s\n::1 localhost\n%s\n' "$HOSTNAME" "$(upstream_hosts_line)" >"$STATE/etc-hosts"
  touch "$STATE/open"
}

# Removes the instance's hosts, servers and network. It also works on a partly created instance.
remove_instance() {
  [[ -d $STATE ]] || return 0
  local hosts
  rm -f "$STATE/open"
  mapfile -t hosts < <(host_names)
  remove_hosts "${hosts[@]}"
  stop_servers
  ! mountpoint -q "$STATE/mirror" || umount -l "$STATE/mirror"
  delete_namespace "$NAME"
  rm -rf --one-file-system "$STATE"
}

upstream_hosts_line() { echo "$BRIDGE ${UPSTREAM_NAMES[*]}"; }

# A host's MAC address and bridge port are derived from its IP address, so that ARP caches stay right across a reboot.
mac_of() { local IFS=. octets; read -ra octets <<<"$1"; printf '02:00:%02x:%02x:%02x:%02x\n' "${octets[@]}"; }
port_of() { echo "port${1#"$NET"}"; }

# Addresses are not reused: a host that goes down and up again is a new machine.
next_address() {
  local n
  n=$(($(cat "$STATE/count" 2>/dev/null || echo 0) + 1))
  echo "$n" >"$STATE/count"
  echo "$NET.$((1 + n / 250)).$((1 + n % 250))"
}

# connect_namespace HOST ADDRESS
connect_namespace() {
  local port
  port=$(port_of "$2")
  add_namespace "$NAME.$1"
  ip -n "$NAME" link add "$port" master br0 up type veth peer name eth0 address "$(mac_of "$2")" netns "$NAME.$1"
  ip -n "$NAME.$1" -batch - <<END
addr add $2/16 dev eth0
link set eth0 up
route add default via $BRIDGE
END
}

# disconnect_host HOST ADDRESS
disconnect_host() {
  # The kernel frees a namespace's links late, and a reboot needs the port's name at once.
  ip -n "$NAME" link del "$(port_of "$2")" 2>/dev/null || true
  delete_namespace "$NAME.$1"
}

# Sets ENTER, a command prefix that runs a command in the bridge's network namespace, with an /etc/hosts that resolves
# UPSTREAM_NAMES to the lab. Each program in the prefix execs the next.
use_lab_network() {
  # shellcheck disable=SC2016 # the inner shell expands them
  ENTER=(nsenter --net="/run/netns/$NAME" unshare --mount --propagation slave
    sh -c 'mount --bind "$1" /etc/hosts && shift && exec "$@"' lab "$STATE/etc-hosts")
}

lab_inside() {
  require_instance
  [[ -n ${LAB_KEEP_ENV:-} ]] || unset {http,https,ftp,all,no}_proxy {HTTP,HTTPS,FTP,ALL,NO}_PROXY SSH_AUTH_SOCK
  # These variables would override SSL_CERT_FILE.
  unset SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE
  use_lab_network
  SSL_CERT_FILE=$BUILD/tls/ca.crt MUSTER_LAB_INSIDE=${MUSTER_LAB_INSIDE:-$PPID} exec "${ENTER[@]}" "$@"
}

# Runs a command in the namespaces of the process that called `lab inside`.
lab_outside() {
  [[ -n ${MUSTER_LAB_INSIDE:-} ]] || exec "$@"
  exec nsenter --target "$MUSTER_LAB_INSIDE" --mount --net env -u MUSTER_LAB_INSIDE -u SSL_CERT_FILE -C "$PWD" "$@"
}
