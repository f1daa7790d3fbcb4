# shellcheck shell=sh
# Makes the folder $1 and those above it. Each takes its parent's set-group-ID bit, which older
# uutils' mkdir drops.
make_folder() {
  [ ! -d "$1" ] || return 0
  set -- "$1" "$(dirname -- "$1")"
  [ "$2" = "$1" ] || make_folder "$2" || return
  mkdir -p -- "$1" || return
  [ ! -g "$2" ] || [ -g "$1" ] || chmod g+s -- "$1"
}
make_folder "$1"
