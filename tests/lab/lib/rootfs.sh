# shellcheck shell=bash
# The disk that every host starts from, and the apt repository that it points at.

HOST_PACKAGES=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,openssl,ca-certificates,kmod,curl
HOST_PACKAGES+=,iptables,conntrack,libseccomp2
# Packages that are in the lab's apt repository, but not installed on hosts.
SPARE_PACKAGES=(systemd-resolved socat ipset ipvsadm e2fsprogs)

bootstrap_base() {
  local mirror
  mirror=$(debian_mirror)
  mkdir -p "$BUILD/mirror/apt"
  apt_transport >"$BUILD/apt.conf"
  # mmdebstrap gets a private mount namespace, so that even a killed build leaves no mounts.
  unshare --mount mmdebstrap --mode=root --variant=minbase --include="$HOST_PACKAGES" --aptopt="$BUILD/apt.conf" \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook="cp \"\$1\"/var/cache/apt/archives/*.deb $BUILD/mirror/apt/" \
    "$SUITE" "$BUILD/base" ${mirror:+"$mirror"} </dev/null
  rm "$BUILD"/base/etc/{apt/apt.conf.d,dpkg/dpkg.cfg.d}/99mmdebstrap
  mv "$BUILD/base/etc/apt/sources.list" "$BUILD/sources.list"
}

# A CA that hosts trust, and its certificate for the upstream names.
make_certificates() {
  local dir=$BUILD/tls names request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650)
  mkdir -p "$dir"
  names=$(printf 'DNS:%s,' "${UPSTREAM_NAMES[@]}")
  "${request[@]}" -subj '/CN=muster lab CA' -keyout "$dir/ca.key" -out "$dir/ca.crt" \
    -addext keyUsage=critical,keyCertSign
  "${request[@]}" -subj '/CN=muster lab' -keyout "$dir/server.key" -out "$dir/server.crt" \
    -CA "$dir/ca.crt" -CAkey "$dir/ca.key" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth -addext "subjectAltName=${names}IP:$BRIDGE"
  rm "$dir/ca.key"
}

configure_base() {
  local base=$BUILD/base
  install -D -m 644 "$BUILD/tls/ca.crt" "$base/usr/local/share/ca-certificates/muster-lab.crt"
  install -m 755 "$SOURCE/guest/init" "$base/usr/sbin/lab-init"
  env -i PATH=/usr/sbin:/usr/bin KEY="$(<"$LAB/key.pub")" REPOSITORY="http://$BRIDGE:8080/apt" \
    chroot "$base" bash -s <"$SOURCE/guest/configure"
}

# Makes the lab's apt repository. It has the packages that hosts were installed from, so that any of them can be
# removed and reinstalled.
index_apt_repository() (
  fetch_debs "$BUILD/scratch/spare" "${SPARE_PACKAGES[@]}"
  cd "$BUILD/mirror/apt" || exit
  mv "$BUILD"/scratch/spare/*.deb .
  # A version's epoch is %-escaped in the name, which a URL would read differently.
  for deb in *%*.deb; do mv "$deb" "${deb/\%3a/-}"; done
  run_unpacked "$BUILD/tools/usr/bin/apt-ftparchive" packages . >Packages
  printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256 Packages)" "$(stat -c %s Packages)" >Release
  run_unpacked "$BUILD/tools/usr/bin/sqop" extract-cert <"$BUILD/signing.key" \
    >"$BUILD/base/etc/apt/trusted.gpg.d/muster-lab.asc"
  clear_sign <Release >InRelease
)

make_signing_key() { run_unpacked "$BUILD/tools/usr/bin/sqop" generate-key 'muster lab' >"$BUILD/signing.key"; }
clear_sign() { run_unpacked "$BUILD/tools/usr/bin/sqop" inline-sign --as clearsigned "$BUILD/signing.key"; }
