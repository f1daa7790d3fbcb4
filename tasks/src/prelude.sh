# shellcheck shell=sh
# What every script may use. A script's inputs are the upper-case variables and "$@".
export LC_ALL=C PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH"
umask 022
set -u
# dash skips the EXIT trap when a signal ends it.
trap 'exit 143' HUP TERM PIPE
field() { printf '\036field %s\n' "$1"; }
has() { command -v "$1" >/dev/null 2>&1; }
fail() { printf '%s\n' "$*" >&2; exit 1; }
# OpenSSL uses the processor's SHA instructions, which makes it several times faster.
digest() { if has openssl; then openssl dgst "-$1" -r; else "$1sum"; fi <"$2" | cut -d' ' -f1; }
relabel() { ! has restorecon || restorecon "$@" || true; }
