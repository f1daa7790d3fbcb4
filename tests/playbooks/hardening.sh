# shellcheck shell=sh
# Prints what hardening.yml left on the host.
cat /srv/seen /srv/limits.conf
grep -v '^#' /etc/security/limits.conf
sed 's/ - 20.*//' /srv/pam/login
getfacl -pR /srv/shared
tail -n +1 /srv/diverted/*
dpkg-divert --list '/srv/*'
stat -c '%n %U %a' /srv/keys/* /srv/limits.conf
for key in /srv/keys/*.pub; do ssh-keygen -lf "$key" | cut -d' ' -f1,3-; done
cat /srv/keys/broken
ufw status verbose
cat /etc/ufw/user.rules /etc/ufw/user6.rules
semanage port --list --locallist
