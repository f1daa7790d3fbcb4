#!/bin/sh
# dnf-reset [NAME-VERSION...]: leaves just these sample packages installed, and dnf with no memory of others.
set -eu
samples=http://10.78.0.1:8080/rpm-samples
printf '%s\n' '[samples]' name=samples "baseurl=$samples/repository" "gpgkey=$samples/key.asc" repo_gpgcheck=1 \
  >/etc/yum.repos.d/samples.repo
printf '%s\n' '[main]' gpgcheck=0 best=1 skip_if_unavailable=0 >/etc/dnf/dnf.conf
rm -rf /etc/yum.repos.d/lab.repo /var/lib/dnf/history* /usr/lib/sysimage/libdnf5 /etc/dnf/modules.d /srv/out
rpm -qa | sed '/^gpg-pubkey/d' | xargs -r rpm -e
cd /srv
for name; do
  [ -e "$name.rpm" ] || curl -fsO "$samples/repository/$name.rpm" || curl -fsO "$samples/loose/$name.rpm"
  rpm -i --nosignature "$name.rpm"
done
