# shellcheck shell=sh
# Prints the state that system_edges.yml leaves on a host.
cd /srv/edges || exit
grep '' /etc/fstab sysctl.conf lacking.conf keys known_hosts /etc/cron.d/edges /etc/cron.d/variable \
  /home/aged/.ssh/* /etc/hostname
cut -c1-3 hashed_hosts
grep ^aged: /etc/shadow
grep -o ' /mnt/[^ ]* ' /proc/mounts | sort -u
grep ' /mnt/stubborn ' /proc/mounts
find . /mnt /etc/cron.d -name old -prune -o -print | sort
iptables -S
readlink /etc/systemd/system/many@.service /etc/systemd/system/briefly.service
