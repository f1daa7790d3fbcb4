# shellcheck shell=sh
# Gives a lab host the kinds of network, mounts and settings that Ansible's facts report.
set -eu
ip link add left type veth peer name right-end
ip link add bridge0 type bridge
ip link set left master bridge0 up
ip link set right-end promisc on
ip address add 192.0.2.1/24 broadcast 192.0.2.255 dev bridge0
ip address add 192.0.2.2/24 dev bridge0
ip address add 192.0.2.3/24 dev bridge0 label bridge0:1
ip address add 198.51.100.1/25 dev bridge0 label bridge0:2
ip address add 203.0.113.1 peer 203.0.113.2 dev left
ip address add 203.0.113.65/26 broadcast + metric 100 dev left
ip -6 address add 2001:db8::1/64 dev left nodad
ip route add local 192.0.2.128/30 dev lo

mkdir -p '/mnt/two words 100%' /mnt/twice /mnt/bound /mnt/share
mount -t tmpfs -o size=1m /dev/spaced '/mnt/two words 100%'
mount -t tmpfs -o size=2m /dev/below /mnt/twice
mount -t tmpfs -o size=3m /dev/above /mnt/twice
mkdir /mnt/twice/part
mount --bind /mnt/twice/part /mnt/bound
mount -t tmpfs -o size=4m '\\server\share' /mnt/share

echo "127.0.1.1 $(uname -n) long.example.org" >/tmp/hosts
grep -vw "$(uname -n)" /etc/hosts >>/tmp/hosts
cat /tmp/hosts >/etc/hosts
ln -sf /usr/share/zoneinfo/Australia/Sydney /etc/localtime
mkdir -p /etc/iscsi /etc/nvme /etc/ansible/facts.d
printf '# InitiatorName=old\nInitiatorName=iqn.2004-10.org.example:01:lab\n' >/etc/iscsi/initiatorname.iscsi
echo nqn.2014-08.org.example:lab >/etc/nvme/hostnqn

cd /etc/ansible/facts.d
echo '{"a": [1, 2.5, null]}' >json.fact
printf '[DEFAULT]\nbase = /srv\n[Own]\nKey: %%(base)s/a 5%%%%\nlong = one\n  two\n\n# note\n' >ini.fact
echo 'neither' >broken.fact
: >empty.fact
# shellcheck disable=SC2016 # the fact's own shell expands it
printf '#!/bin/sh\necho "\\"$HOME\\""\n' >script.fact
printf '#!/bin/sh\necho "{}"; echo sorry >&2; exit 3\n' >failing.fact
chmod +x script.fact failing.fact
