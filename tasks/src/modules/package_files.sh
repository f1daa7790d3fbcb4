# shellcheck shell=sh
# Installs package files, given as pairs of a URL and its SHA-256. It leaves out those that the host
# has in the same or a newer version.
folder=$(mktemp -d) || exit 1
trap 'rm -rf "$folder"' EXIT
# apt downloads as a user of its own.
chmod 755 "$folder"
number=0
while [ $# -gt 0 ]; do
  number=$((number + 1))
  if has apt-get; then
    file=$folder/$number.deb
    # The missing package may be curl itself.
    output=$(/usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file "$1" "$file" 2>&1) || fail "$output"
  else
    file=$folder/$number.rpm
    curl -q -gfsSL --retry 2 -o "$file" "$1" || exit 1
  fi
  [ "$(sha256sum <"$file" | cut -d' ' -f1)" = "$2" ] || fail "$1 has the wrong checksum; nothing was installed"
  if has apt-get; then
    # shellcheck disable=SC2016 # dpkg expands them
    present=$(dpkg-query -W -f '${db:Status-Status} ${Version}' "$(dpkg-deb -f "$file" Package)" 2>/dev/null)
    [ "${present%% *}" != installed ] || dpkg --compare-versions "${present#* }" lt "$(dpkg-deb -f "$file" Version)"
  else
    ! rpm -U --test --nodeps "$file" 2>&1 | grep -q 'is already installed'
  fi || rm "$file"
  shift 2
done
set -- "$folder"/*
[ -e "$1" ] || exit 0
# A package manager that is stopped halfway needs repair by hand.
trap '' HUP TERM PIPE
await_lock
if has apt-get; then
  output=$(DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l apt-get -qq -y -o DPkg::Lock::Timeout=300 \
    -o Dpkg::Options::=--force-confold -o Dir::Etc::sourcelist=/dev/null -o Dir::Etc::sourceparts=- \
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= --no-install-recommends --no-remove install "$@" \
    2>&1 </dev/null 3>&-)
else
  output=$("$(command -v dnf || command -v yum)" -y -q --disablerepo='*' install "$@" 2>&1 </dev/null 3>&-)
fi || fail "$output
the files of muster_package_files could not be installed"
