# shellcheck shell=sh disable=SC1091
# The baseline for converge.yml on a converged host: the same checks as one shell script, run over one ssh per host.
root=/opt/bench
. /etc/os-release
ip -4 route get 192.0.2.1
for part in api cache queue search web; do
  stat "$root/$part"
  for file in settings.conf name; do stat "$root/$part/$file"; sha1sum "$root/$part/$file"; done
  cat "$root/parts"
  test -e "$root/$part/started"
done
stat "$root/parts"; sha1sum "$root/parts"
wc -l <"$root/parts"
readlink "$root/current"
test ! -e "$root/lock"
systemctl show ssh
