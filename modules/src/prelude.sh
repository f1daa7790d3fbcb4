# shellcheck shell=sh
# What a module's script may use. Its inputs are the upper-case variables and "$@".
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin:/usr/bin:/bin"
trap 'exit 143' HUP TERM PIPE
field() { printf '\036field %s\n' "$1"; }
has() { command -v "$1" >/dev/null 2>&1; }
fail() { printf '%s\n' "$*" >&2; exit 1; }
need() { has "$1" || fail "Failed to find required executable \"$1\" in paths: $PATH"; }
