# shellcheck shell=bash
# A cgroup for each container host: its kubelet needs one to manage, and `down` finds leftover processes in it.

CGROUPS=/sys/fs/cgroup

cgroup_v2() { [[ -e $CGROUPS/cgroup.controllers ]]; }
# On a machine with systemd and cgroup v2, only systemd may write to the cgroup tree, and it delegates subtrees.
systemd_owns_cgroups() { cgroup_v2 && [[ -d /run/systemd/system ]]; }
scope_of() { echo "muster-lab-$NAME.$1.scope"; }

# host_cgroups HOST: prints the host's cgroup folder in each hierarchy.
host_cgroups() {
  local controller path
  if systemd_owns_cgroups; then
    echo "$CGROUPS/machine.slice/$(scope_of "$1")"
  elif cgroup_v2; then
    # The host's cgroup goes under the root, not under the caller's: only the root cgroup can both hold processes and
    # enable controllers for its children.
    echo "$CGROUPS/muster-lab-$NAME.$1"
  else
    while IFS=: read -r _ controller path; do
      controller=${controller#name=}
      path=$CGROUPS/${controller:-unified}${path%/}
      [[ ! -d $path ]] || echo "$path/muster-lab-$NAME.$1"
    done </proc/self/cgroup
  fi
}

# enter_cgroups HOST: moves this process into the host's cgroups. If systemd owns the cgroups, it instead sets SCOPE
# to a systemd-run command prefix that does so.
# shellcheck disable=SC2034 # run_container uses SCOPE
enter_cgroups() {
  local group file controller
  SCOPE=()
  if systemd_owns_cgroups; then
    SCOPE=(systemd-run --quiet --scope --collect --slice=machine.slice --unit="$(scope_of "$1")"
      -p Delegate=yes -p TasksMax=infinity)
    return
  fi
  if cgroup_v2; then
    for controller in $(<"$CGROUPS/cgroup.controllers"); do
      echo "+$controller" >"$CGROUPS/cgroup.subtree_control" ||
        note "hosts get no $controller controller; in a container, first move its processes out of the root cgroup"
    done
  fi
  while read -r group; do
    mkdir -p "$group"
    if [[ $group == "$CGROUPS"/cpuset/* ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done
    fi
    echo "$BASHPID" >"$group/cgroup.procs"
  done <"$STATE/hosts/$1/cgroups"
}

# Removes the cgroup. If it is still in use, kills its processes and fails, so that the caller tries again.
try_remove_cgroup() {
  find "$1" -depth -type d -exec rmdir {} + 2>/dev/null || true
  [[ -d $1 ]] || return 0
  find "$1" -name cgroup.procs -exec cat {} + 2>/dev/null | grep -vx 0 | xargs -r kill -KILL 2>/dev/null
  return 1
}

# Under cgroup v1 a frozen process outlives SIGKILL. runc freezes a container for a moment when it
# sets its limits, and a host that is stopped in that moment leaves the container frozen.
thaw_cgroup() {
  local file
  find "$1" -name freezer.state 2>/dev/null | while read -r file; do
    echo THAWED 2>/dev/null >"$file" || true
  done || true
}

remove_cgroups() {
  local list=$STATE/hosts/$1/cgroups group
  [[ -e $list ]] || return 0
  if systemd_owns_cgroups; then
    # Failures are ignored, since systemd removes the scope when its last process ends.
    systemctl kill --signal=KILL "$(scope_of "$1")" 2>/dev/null || true
    systemctl stop "$(scope_of "$1")" 2>/dev/null || true
  fi
  while read -r group; do thaw_cgroup "$group"; done <"$list"
  while read -r group; do
    await 30 try_remove_cgroup "$group" || fail "cannot remove the cgroup $group"
  done <"$list"
  rm "$list"
}
