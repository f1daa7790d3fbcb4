# shellcheck shell=sh
# Prints the state that system.yml leaves on a host.
cd / || exit
grep '' etc/passwd etc/group etc/hostname etc/timezone etc/fstab etc/sysctl.d/own.conf etc/cron.d/shared \
  etc/ssh/ssh_known_hosts \
  home/first/.ssh/authorized_keys home/plain/.ssh/authorized_keys etc/apt/sources.list etc/apt/sources.list.d/* opt/sum
cut -d: -f1,2,4- etc/shadow | grep -E '^(first|second|third|guarded):'
find home etc/apt/sources.list.d etc/cron.d opt/tree opt/unzipped -name .ansible -prune -o -printf '%p %y %m %u:%g\n' |
  sort
ls opt opt/python/lib/*/site-packages/own.py usr/share/keyrings/own.gpg
crontab -l -u first
crontab -l
uname -n
readlink etc/localtime
cat proc/sys/net/ipv4/ip_forward
grep -c ' /mnt/' proc/mounts
iptables -S
systemctl is-enabled idle cron fstrim.service
systemctl is-active idle cron
dpkg --get-selections
apt-mark showmanual libcurl4
git -C opt/clone log --format=%s
