#!/bin/sh
# apt-reset [NAME-VERSION-ARCHITECTURE...]: leaves just these sample packages installed.
set -eu
rm -f /etc/apt/sources.list.d/* /usr/local/bin/aptitude /var/lib/apt/extended_states /var/lib/aptitude/pkgstates
rm -f /srv/elsewhere.list /srv/keys.gpg
dpkg-query -Wf '${db:Status-Status} ${binary:Package}\n' | awk '$1 != "not-installed" && $2 ~ /^s-/ { print $2 }' |
  xargs -r dpkg --purge --force-all
for name; do find /srv -name "$name.deb"; done | xargs -r dpkg --force-unsafe-io --install
# apt trusts its cache if dpkg's status has the size and the second that it had, which a quick run can give it.
rm -f /var/cache/apt/pkgcache.bin
