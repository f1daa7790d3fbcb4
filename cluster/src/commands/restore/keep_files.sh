# shellcheck shell=sh
# Keeps a copy of /etc/kubernetes and of the files in "$@", if the host has a control plane's files.
[ -n "$(ls -A /etc/kubernetes/manifests 2>/dev/null)" ] || [ -e /etc/kubernetes/admin.conf ] || exit 0
umask 077
copy=/etc/kubernetes/tmp/muster-replaced-$(date +%Y-%m-%d_%H-%M-%S).tar
mkdir -p "${copy%/*}" || exit
for path; do
  shift
  [ ! -e "$path" ] || set -- "$@" "${path#/}"
done
tar -C / -cf "$copy" --exclude etc/kubernetes/tmp etc/kubernetes "$@" || exit
field kept; echo "$copy"
