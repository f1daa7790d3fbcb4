# shellcheck shell=sh
# Installs standard input as the file $1 with the mode $2, if its SHA-256 is $3.
set -e
mkdir -p "${1%/*}"
trap 'rm -f "$1.muster"' EXIT
(umask 077 && cat >"$1.muster")
[ "$(digest sha256 "$1.muster")" = "$3" ] || fail "$1 was damaged on the way"
chmod "$2" "$1.muster"
mv -f "$1.muster" "$1"
relabel "$1"
