# shellcheck shell=bash
# Creating, starting, stopping and removing hosts. A host's kind, container or vm, selects the functions KIND_create
# and KIND_start.

host_names() { [[ ! -d $STATE/hosts ]] || ls -v "$STATE/hosts"; }

lab_hosts() {
  local host
  for host in $(host_names); do [[ ! -e $STATE/hosts/$host/kind ]] || echo "$host"; done
}

check_names() {
  local host
  for host; do
    [[ $host =~ ^[a-zA-Z0-9]+([.-][a-zA-Z0-9]+)*$ ]] || fail "'$host' is not a host name"
    ((${#NAME} + ${#host} < 64)) || fail "the name '$host' is too long"
  done
}

lab_address() {
  check_names "$1"
  [[ -s $STATE/hosts/$1/address ]] || fail "no host named $1"
  echo "$(<"$STATE/hosts/$1/address")"
}

kind_of() { cat "$STATE/hosts/$1/kind"; }

lab_on() {
  local ip
  ip=$(lab_address "$1")
  exec nsenter --net="/run/netns/$NAME" ssh -F none -i "$LAB/key" -o IdentityAgent=none \
    -o UserKnownHostsFile="$STATE/known_hosts" \
    -o LogLevel=ERROR -o BatchMode=yes -o ConnectTimeout=20 -o ServerAliveInterval=15 "root@$ip" "${@:2}"
}

on() { (lab_on "$@"); }

# Gives a host its own address, name, machine id and SSH host keys.
make_identity() {
  local dir=$STATE/hosts/$1 etc=$STATE/hosts/$1/upper/etc ip type
  mkdir -p "$etc/ssh"
  ip=${REUSED_ADDRESS:-$(next_address)}
  [[ ! -e $STATE/known_hosts ]] || sed -i "/^${ip//./\\.} /d" "$STATE/known_hosts"
  echo "$ip" >"$dir/address"
  echo "$1" >"$etc/hostname"
  printf '127.0.0.1 localhost\n%s %s\n%s\n' "$ip" "$1" "$(upstream_hosts_line)" >"$etc/hosts"
  tr -d - </proc/sys/kernel/random/uuid >"$etc/machine-id"
  for type in ed25519 ecdsa; do
    ssh-keygen -q -t "$type" -N '' -C "$1" -f "$etc/ssh/ssh_host_${type}_key"
    echo "$ip $(<"$etc/ssh/ssh_host_${type}_key.pub")" >>"$STATE/known_hosts"
  done
}

# create_hosts KIND HOST...
create_hosts() {
  local kind=$1 host; shift
  open_instance
  for host; do
    [[ ! -e $STATE/hosts/$host/kind ]] || fail "$host exists already; 'lab down $host' removes it"
  done
  for host; do
    # Remove what a killed run may have left: a host's folder without its `kind` file.
    remove_host "$host"
    UNFINISHED+=("$host")
    make_identity "$host"
    "${kind}_create" "$host"
    "${kind}_start" "$host"
    echo "$kind" >"$STATE/hosts/$host/kind"
  done
}

# Users other than root are refused until /run/nologin goes.
accepts_logins() { on "$1" 'test ! -e /run/nologin' </dev/null 2>/dev/null; }
await_host() { await_daemon "$STATE/hosts/$1/machine" 300 accepts_logins "$1"; }

# bring_up KIND HOST...: creates and boots the hosts. After a failure or an interrupt, it removes all that it created.
bring_up() {
  local host
  check_names "${@:2}"
  [[ -z $(printf '%s\n' "${@:2}" | sort | uniq -d) ]] || fail "a host is named twice"
  UNFINISHED=()
  trap 'remove_hosts "${UNFINISHED[@]}"' EXIT
  exclusively create_hosts "$@"
  for host in "${@:2}"; do await_host "$host"; done
  trap - EXIT
}

lab_up() { bring_up container "$@"; }

# Stops a host without a clean shutdown. It also works on a host that is already off or partly created.
power_off() {
  local dir=$STATE/hosts/$1
  terminate "$dir/machine"
  remove_cgroups "$1"
  [[ ! -s $dir/address ]] || disconnect_host "$1" "$(<"$dir/address")"
  rm -rf "/run/systemd/nspawn/propagate/$NAME.$1"
}

power_on() {
  has_exited "$STATE/hosts/$1/machine" || return 0
  # A host that shut itself down still has its cgroups and its port.
  power_off "$1"
  "$(kind_of "$1")_start" "$1"
}

lab_stop() {
  lab_address "$1" >/dev/null
  [[ $(kind_of "$1") != vm ]] || vm_shut_down "$1"
  exclusively power_off "$1"
}

lab_start() {
  lab_address "$1" >/dev/null
  require_instance
  exclusively power_on "$1"
  await_host "$1"
}

lab_reboot() {
  lab_stop "$1"
  lab_start "$1"
}

# A host that shut itself down still has its pid file. One that `lab stop` turned off does not.
power_on_if_self_stopped() { [[ ! -e $STATE/hosts/$1/kind || ! -e $STATE/hosts/$1/machine.pid ]] || power_on "$1"; }

supervise_hosts() {
  local host
  while sleep 0.5; do
    for host in $(host_names); do
      alive "$STATE/hosts/$host/machine" || exclusively power_on_if_self_stopped "$host"
    done
  done
}

start_supervisor() { alive "$STATE/servers/supervisor" || spawn "$STATE/servers/supervisor" supervise_hosts; }

lab_supervise() {
  require_instance
  exclusively start_supervisor
}

remove_host() {
  local dir=$STATE/hosts/$1
  [[ -d $dir ]] || return 0
  rm -f "$dir/kind"
  power_off "$1"
  rm -rf --one-file-system "$dir"
}

# Removes hosts 16 at a time in parallel, since most of the time is spent waiting for the kernel.
remove_hosts() {
  local first
  for ((first = 1; first <= $#; first += 16)); do each remove_host "${@:first:16}"; done
}

lab_down() {
  check_names "$@"
  [[ -d $STATE ]] || return 0
  if (($#)); then exclusively remove_hosts "$@"; else exclusively remove_instance; fi
}

lab_reimage() {
  REUSED_ADDRESS=$(lab_address "$1")
  lab_down "$1"
  lab_up "$1"
}
