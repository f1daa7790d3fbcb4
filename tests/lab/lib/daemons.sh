# shellcheck shell=bash
# Processes that outlive the command that starts them.

# start_time PID: prints when the process started, which tells it from a later one with the same id. Fails for a zombie.
start_time() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

# spawn STEM FUNCTION [ARGUMENT...]: runs a function that ends in `detach`. Makes STEM.pid and STEM.log.
spawn() {
  local stem=$1; shift
  rm -f "$stem.pid"
  (
    # The pid file is written while this process still holds the caller's lock, so that `down` cannot miss it.
    self=$BASHPID
    echo "$self $(start_time "$self")" >"$stem.pid"
    # Close the inherited descriptors, so that the daemon holds neither the caller's locks nor its pipes.
    for fd in "/proc/$self/fd/"*; do
      fd=${fd##*/}
      ((fd <= 2)) || exec {fd}>&-
    done
    cd /
    "$@"
  ) </dev/null >>"$stem.log" 2>&1 &
  disown
  await 30 test -s "$stem.pid" || fail "could not start $stem"
}

# detach COMMAND...: execs the command in a new session, with only PATH in its environment.
detach() { exec setsid env -i PATH="$PATH" "$@"; }

alive() {
  local pid started
  { read -r pid started <"$1.pid"; } 2>/dev/null && [[ $(start_time "$pid") == "$started" ]]
}

has_exited() { ! alive "$1"; }

# terminate STEM: ends a spawned process, if it runs, and waits for it.
terminate() {
  local pid signal
  for signal in TERM KILL; do
    alive "$1" || break
    read -r pid _ <"$1.pid"
    kill -"$signal" "$pid" 2>/dev/null || true
    await 30 has_exited "$1" || true
  done
  has_exited "$1" || fail "process $pid does not end"
  rm -f "$1.pid"
}

# await_daemon STEM SECONDS COMMAND...: waits for the command to succeed.
# If the daemon exits or the time runs out first, shows the daemon's log and fails.
await_daemon() {
  local stem=$1 deadline=$((SECONDS + $2))
  until "${@:3}"; do
    if has_exited "$stem" || ((SECONDS >= deadline)); then
      tail -n 20 "$stem.log" >&2
      fail "${stem#"$STATE/"} did not come up"
    fi
    sleep 0.1
  done
}
