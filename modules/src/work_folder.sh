# shellcheck shell=sh
# work_folder [run]: creates a private folder in which a file can be written, and prints its path.
# With `run`, a file there must also be executable. /tmp may be full or noexec and the home folder
# read-only, so each usual location is tried. /tmp is not the first choice, because it is often
# small and in memory.
work_folder() {
  for _m_parent in "${TMPDIR:-/var/tmp}" /tmp "${HOME:-/}" /dev/shm "${XDG_RUNTIME_DIR:-/run}"; do
    _m_created=$(mktemp -d "$_m_parent/.muster-XXXXXX") || continue
    if echo '#!/bin/sh' >"$_m_created/trial" &&
      { [ $# = 0 ] || { chmod 700 "$_m_created/trial" && "$_m_created/trial"; }; }; then
      rm "$_m_created/trial" && echo "$_m_created" && return
    fi
    rm -rf "$_m_created"
  done 2>/dev/null
  [ $# != 0 ] ||
    echo "there is no temporary folder with room for $(id -un); name one as TMPDIR in the task's environment" >&2
  return 1
}
