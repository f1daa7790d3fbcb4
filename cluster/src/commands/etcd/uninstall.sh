# shellcheck shell=sh
# Stops the service UNIT, moves its data aside, and deletes the files that the arguments name.
systemctl disable -q --now "$UNIT"
! systemctl -q is-active "$UNIT" || fail "$UNIT does not stop"
[ ! -d "$DATA/member" ] || mv "$DATA/member" "$DATA/removed-$(date +%Y-%m-%d_%H:%M:%S)" || exit
if [ -n "$WITH_KEYS" ]; then
  for file in "$FOLDER"/member-*.pem "$FOLDER"/admin-*.pem; do
    # An API server on this host may use one of them as its client certificate.
    grep -qsF "$file" /etc/kubernetes/manifests/* || rm -f "$file"
  done
  [ -e /etc/kubernetes/kubelet.conf ] || rm -f "$FOLDER"/node-*.pem
fi
rm -f "$@"
systemctl daemon-reload
