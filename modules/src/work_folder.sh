# shellcheck shell=sh
# work_folder [run]: makes a private folder that takes a file, and with `run` lets one be run, and prints it.
# /tmp may be full or noexec and the home read-only, so each usual place is tried. /tmp is often small, and in memory.
work_folder() {
  for _m_place in "${TMPDIR:-/var/tmp}" /tmp "${HOME:-/}" /dev/shm "${XDG_RUNTIME_DIR:-/run}"; do
    _m_made=$(mktemp -d "$_m_place/.muster-XXXXXX") || continue
    if echo '#!/bin/sh' >"$_m_made/trial" && { [ $# = 0 ] || { chmod 700 "$_m_made/trial" && "$_m_made/trial"; }; }; then
      rm "$_m_made/trial" && echo "$_m_made" && return
    fi
    rm -rf "$_m_made"
  done 2>/dev/null
  [ $# != 0 ] || echo "there is no temporary folder with room for $(id -un); name one as TMPDIR in the task's environment" >&2
  return 1
}
