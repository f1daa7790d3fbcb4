#!/bin/sh
# Makes an apt repository of empty packages in /srv/repository, and loose packages in /srv/loose.
set -eu
mkdir -p /srv/repository /srv/loose

# sample FOLDER NAME VERSION ARCHITECTURE [FIELD...]
sample() {
  root=$(mktemp -d)
  file=/srv/$1/$2-$3-$4.deb
  mkdir "$root/DEBIAN"
  printf '%s\n' "Package: $2" "Version: $3" "Architecture: $4" 'Maintainer: Lab <lab@lab.example>' 'Section: samples' \
    'Description: A sample' >"$root/DEBIAN/control"
  if [ "$4" = all ]; then
    mkdir "$root/etc"
    touch "$root/etc/$2.conf"
    echo "/etc/$2.conf" >"$root/DEBIAN/conffiles"
  fi
  shift 4
  [ $# = 0 ] || printf '%s\n' "$@" >>"$root/DEBIAN/control"
  chmod 755 "$root"
  dpkg-deb --build "$root" "$file" >/dev/null
}

for version in 1.0 1.1 2.0; do sample repository s-web "$version" all; done
for name in s-helper s-extra s-deep s-tool-one s-tool-two; do sample repository "$name" 1.0 all; done
for architecture in amd64 i386; do sample repository s-library 1.0 "$architecture" 'Multi-Arch: same'; done
sample repository s-needy 1.0 all 'Depends: s-helper'
sample repository s-middle 1.0 all 'Depends: s-deep'
sample repository s-mailer 1.0 all 'Provides: s-mta'
for version in 1.0 2.0; do sample loose s-own "$version" all 'Depends: s-middle (>= 1)' 'Recommends: s-extra'; done
sample loose s-rival 1.0 all 'Conflicts: s-web'
sample loose s-heir 1.0 all 'Conflicts: s-web' 'Replaces: s-web'
sample loose s-broken 1.0 all 'Depends: s-nosuch'

cd /srv/repository
for file in *.deb; do
  dpkg-deb --field "$file"
  printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$file" "$(wc -c <"$file")" "$(sha256sum <"$file" | cut -c1-64)"
done >Packages
printf 'Origin: Samples, Inc.\nSuite: samples\nDate: %s\nSHA256:\n %s %s Packages\n' \
  "$(date -Ru)" "$(sha256sum <Packages | cut -c1-64)" "$(wc -c <Packages)" >Release
echo 'deb [trusted=yes] file:/srv/repository ./' >/etc/apt/sources.list
echo 'Acquire::Retries "0"; APT::Install-Recommends "true"; DPkg::Options { "--force-unsafe-io"; };' \
  >/etc/apt/apt.conf.d/99samples
dpkg --add-architecture i386
apt-get -qq update
