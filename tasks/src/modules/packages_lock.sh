# shellcheck shell=sh
# Prints the name and id of a process that holds a lock of dpkg, apt, rpm or dnf, if there is one.
lock_holder() {
  # dnf 4 notes its process in a file. The others lock their files with fcntl.
  for file in /var/lib/dnf/rpmdb_lock.pid /var/cache/dnf/*_lock.pid; do
    read -r process <"$file" || [ -n "${process:-}" ] || continue
    case $(cat "/proc/$process/comm") in dnf* | yum* | *python*) name_of "$process" && return ;; esac
  done
  # shellcheck disable=SC2013 # each line is one number
  for process in $(sed -n 's/^[0-9]*: POSIX  *ADVISORY  *WRITE  *\([0-9][0-9]*\) .*/\1/p' /proc/locks); do
    readlink "/proc/$process/fd/"* |
      grep -qE '^/var/(lib/dpkg|lib/apt/lists|cache/apt/archives)/lock|/\.rpm\.lock$|/rpmtransaction\.lock$' &&
      name_of "$process" && return
  done
} 2>/dev/null
name_of() { echo "$(cat "/proc/$1/comm") (process $1)"; }
# Waits until no process holds such a lock. It says who does on descriptor 3.
await_lock() {
  announced=
  while holder=$(lock_holder); [ -n "$holder" ]; do
    [ $((tenths_left -= 3)) -gt 0 ] ||
      fail "$holder has held the package manager's lock for 10 minutes; let it finish, or stop it"
    [ "$holder" = "$announced" ] || echo "waiting for the package manager's lock, which $holder holds" >&3
    announced=$holder
    sleep 0.3
  done
}
tenths_left=6000
exec 3>&1
await_lock
