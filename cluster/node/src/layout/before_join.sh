# shellcheck shell=sh
# Lists the host's files and services that a reset would delete or a join would turn off.
mkdir -p "${1%/*}" || exit 1
{
  for path in "$2"/containerd* "$2/ctr" "$2/runc" "$2/nerdctl" "$2/crictl" /opt/cni/bin/* /etc/cni/net.d/* \
    /etc/containerd/*.* /etc/containerd/certs.d/*/hosts.toml /etc/crictl.yaml /etc/nerdctl/nerdctl.toml \
    /etc/systemd/system/containerd.service /etc/systemd/system/containerd.service.d/* /etc/systemd/system/swap.target \
    /etc/NetworkManager/conf.d/*; do
    [ ! -e "$path" ] || printf '%s\n' "$path"
  done
  for link in /etc/systemd/system/*.wants/*.service; do echo "enabled ${link##*/}"; done
  ! systemctl -q is-active containerd || echo 'active containerd.service'
  echo "hostname $(uname -n)"
} >"$1.new" && mv "$1.new" "$1"
