# shellcheck shell=sh
[ -e "$MANIFEST" ] || exit 0
field manifest; cat "$MANIFEST" || exit
[ ! -e "$BACKUP" ] || { field backup; cat "$BACKUP"; }
field hostname; uname -n
! systemctl -q is-active kubelet || field kubelet
for name in /proc/[0-9]*/comm; do
  grep -qsx kube-apiserver "$name" || continue
  field "process $name"; tr '\0' '\n' <"${name%comm}cmdline"
done
true
