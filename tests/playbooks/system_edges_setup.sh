#!/bin/sh
# The state that system_edges.yml starts from. The arguments are two public keys.
set -eu
mkdir -p /srv/edges/old /srv/edges/new /mnt/unlisted /mnt/listed /mnt/full /mnt/bound /mnt/stubborn
cd /srv/edges
touch old/old new/new /mnt/full/file
cat >/etc/fstab <<'END'
#own /mnt/bucket fuse defaults 0 0
own /mnt/listed tmpfs defaults 0 0
own /mnt/full tmpfs defaults 0 0
own /mnt/short tmpfs noauto
/srv/edges/old /mnt/bound none bind 0 0
own /mnt/stubborn stubborn size=1m 0 0
/dev/swap1 none swap noauto 0 0
/dev/swap2 none swap noauto 0 0
END
# A file system that cannot be remounted.
cat >/sbin/mount.stubborn <<'END'
#!/bin/sh
case $* in *remount*) exit 1 ;; esac
exec mount -i -t tmpfs "$@"
END
chmod +x /sbin/mount.stubborn
mount -t tmpfs own /mnt/unlisted
mount /mnt/listed
mount /mnt/bound
mount /mnt/stubborn

printf '  # a remark\n\nvm.swappiness = 10\nnet.ipv4.ip_forward = 0\nvm.swappiness = 10' >sysctl.conf

groupadd -g 4000 aged
# shellcheck disable=SC2016 # it is a hash
useradd -m -u 4000 -g aged -c taken -p '$1$salt$ez2vlPGdaLYkJam5pWs/Y1' aged
chage -d 19000 aged
install -d -o aged -g aged -m 700 /home/aged/.ssh
echo "$2" >/home/aged/.ssh/id_ed25519.pub
printf 'no-user-rc,no-pty %s a   comment\n%s\n%s\n' "$1" "$2" "$2" >/home/aged/.ssh/authorized_keys
printf '# a remark\n%s\n' "$1" >keys
echo "clear $1" >hashed_hosts
printf '*.example.org %s\n!w1.example.org,*.org %s\n[port]:22 %s\n' "$1" "$2" "$1" >known_hosts

job='* * * * * root /bin/old'
printf '%s\n' SHELL=/bin/sh SHELL=/bin/bash '#Ansible: twice' "$job" '#Ansible: again' "$job" '#Ansible: twice' "$job" \
  '#Ansible: again' "$job" '' '' >/etc/cron.d/edges
echo ONLY=1 >/etc/cron.d/variable

for name in many@ briefly; do printf '[Service]\nExecStart=/bin/true\n' >"/usr/lib/systemd/system/$name.service"; done
printf '[Service]\nType=simple\n' >/etc/systemd/system/invalid.service
systemctl mask --runtime briefly.service
cat >/etc/init.d/vague <<'END'
#!/bin/sh
case $1 in
  start) touch /srv/edges/started ;;
  status) if [ -e /srv/edges/started ]; then echo 'vague is running'; else echo 'vague is not running'; fi ;;
esac
END
chmod +x /etc/init.d/vague
echo '127.0.1.2 renamed.example.org renamed' >>/etc/hosts
