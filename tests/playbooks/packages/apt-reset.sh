#!/bin/sh
# apt-reset [NAME-VERSION-ARCHITECTURE...]: leaves just these sample packages installed.
set -eu
rm -f /etc/apt/sources.list.d/* /usr/local/bin/aptitude /var/lib/apt/extended_states /var/lib/aptitude/pkgstates
rm -f /srv/elsewhere.list /srv/keys.gpg
dpkg-query -Wf '${db:Status-Status} ${binary:Package}\n' | awk '$1 != "not-installed" && $2 ~ /^s-/ { print $2 }' |
  xargs -r dpkg --purge --force-all
for name; do find /srv -name "$name.deb"; done | xargs -r dpkg --force-unsafe-io --install
# Delete apt's cache: apt reuses it if dpkg's status file has the same size and modification second as before, which
# can happen in a quick run.
rm -f /var/cache/apt/pkgcache.bin
