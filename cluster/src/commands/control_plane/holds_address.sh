# shellcheck shell=sh
# Prints the first file by which kube-vip or keepalived could hold the address $1 on this host.
field holder
for file in /etc/kubernetes/manifests/* /etc/keepalived/*.conf /etc/keepalived/*/*.conf; do
  case ${file##*/} in
    kube-apiserver.yaml | kube-controller-manager.yaml | kube-scheduler.yaml | etcd.yaml) continue ;;
  esac
  ! grep -qswF -e "$1" "$file" || { echo "$file"; break; }
done
