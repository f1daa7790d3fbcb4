# shellcheck shell=bash disable=SC2034 # the other files use these variables
# Settings, where state lives, and the locks on it.
#
#   $LAB/builds/RECIPE/    one for each version of the recipe that is current or in use
#   $LAB/instances/NAME/   hosts, servers and logs, and a link to the build they run on

LAB=$(realpath -m "${MUSTER_LAB_DIR:-/var/tmp/muster-lab}")
NAME=${MUSTER_LAB_NAME:-musterlab}
STATE=$LAB/instances/$NAME
BUILD=$STATE/build
NET=10.78
BRIDGE=$NET.0.1
UPSTREAM_NAMES=(dl.k8s.io github.com registry.k8s.io)

fail() { echo "lab: $*" >&2; exit 1; }
note() { echo "lab: $*" >&2; }

check_settings() {
  ((EUID == 0)) || fail "needs root"
  [[ $NAME =~ ^[a-zA-Z0-9]([a-zA-Z0-9-]{0,28}[a-zA-Z0-9])?$ ]] ||
    fail "MUSTER_LAB_NAME is at most 30 letters, digits and inner hyphens, not '$NAME'"
  # The path goes into mount options and configuration files as it is.
  [[ $LAB =~ ^[a-zA-Z0-9/._-]+$ ]] || fail "MUSTER_LAB_DIR may hold only letters, digits and / . _ -, not '$LAB'"
  [[ ! -e $LAB || -O $LAB ]] || fail "$LAB belongs to another user"
}

# lock NAME COMMAND...: runs the command while no other holds that lock.
lock() {
  local lock_fd
  # The hosts' disks hold setuid programs, so other users stay out.
  [[ -d $LAB ]] || install -d -m 700 "$LAB"
  mkdir -p "$LAB/locks"
  exec {lock_fd}>"$LAB/locks/$1"
  flock "$lock_fd"
  "${@:2}"
  flock -u "$lock_fd"
  exec {lock_fd}>&-
}

# exclusively COMMAND...: runs the command under this instance's lock. Every change to the instance's namespaces, hosts
# and servers must go through it.
exclusively() {
  # Mounts made under `lab inside` would vanish with its private mount namespace.
  [[ -z ${MUSTER_LAB_INSIDE:-} ]] || fail "this command does not work under 'lab inside'"
  lock "instance-$NAME" "$@"
}

# await SECONDS COMMAND...: repeats the command until it succeeds, or fails when time is up.
await() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

# wait_all PID...: waits for every job, and fails if any did.
wait_all() {
  local pid status=0
  for pid; do wait "$pid" || status=$?; done
  return "$status"
}

# job COMMAND...: starts the command in the background, and restores SIGINT so that Ctrl-C still reaches it.
job() { { trap - INT; "$@"; } & }

# each FUNCTION ITEM...: calls the function on all items in parallel.
each() {
  local item pids=()
  for item in "${@:2}"; do
    job "$1" "$item"
    pids+=($!)
  done
  wait_all "${pids[@]}"
}

sha256() { openssl dgst -sha256 -r "$@" | cut -c1-64; }

lab_path() {
  case $1 in
    key) echo "$LAB/key" ;;
    ca) echo "$BUILD/tls/ca.crt" ;;
    known_hosts | mirror) echo "$STATE/$1" ;;
    http-log | proxy-log) echo "$STATE/${1%-log}.log" ;;
    *) fail "no path named '$1'; there are key, known_hosts, ca, mirror, http-log and proxy-log" ;;
  esac
}
