# shellcheck shell=sh
# Looks for what may let the host have an image although its registry cannot be reached with the
# inventory's settings: images that are there already, and logins, mirrors or a proxy of its own.
for path in "$STORAGE"/io.containerd.content.v1.content/blobs/sha256/* /etc/containerd/certs.d/* \
  /etc/docker/certs.d/* /var/lib/kubelet/config.json /root/.docker/config.json; do
  [ ! -e "$path" ] || { field own; exit 0; }
done
{
  systemctl show-environment
  systemctl show -p Environment -p EnvironmentFiles containerd
  cat /etc/systemd/system/containerd.service.d/*.conf
} 2>/dev/null |
  grep -qiE '_proxy=|^EnvironmentFiles=.' && field own
true
