# shellcheck shell=sh
# Installs standard input as the file $1 with the mode $2, if its SHA-256 is $3. The temporary file
# is hidden, because a kubelet runs every other file in its folder of manifests.
set -e
new=${1%/*}/.${1##*/}.muster
mkdir -p "${1%/*}"
trap 'rm -f "$new"' EXIT
(umask 077 && cat >"$new")
[ "$(digest sha256 "$new")" = "$3" ] || fail "$1 was damaged on the way"
chmod "$2" "$new"
mv -f "$new" "$1"
relabel "$1"
