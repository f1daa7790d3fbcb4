# shellcheck shell=sh
# The arguments are the API servers' URLs. The control plane may be down for a while, so each is
# tried many times.
export PATH="$SEARCH_PATH"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
trap 'rm -rf "$FOLDER"' EXIT
put "$FOLDER/join.yaml" 600 "$CONFIGURATION"
for _ in 1 2 3 4 5 6 7 8 9 10; do
  for url; do
    # If an earlier try got the kubelet its credentials, only start it. kubeadm would refuse the
    # name of a Ready Node.
    if [ -s /etc/kubernetes/kubelet.conf ] && [ -s /var/lib/kubelet/pki/kubelet-client-current.pem ]; then
      systemctl start kubelet
      exit
    fi
    systemctl stop kubelet
    (cd /etc/kubernetes 2>/dev/null &&
      rm -f kubelet.conf bootstrap-kubelet.conf pki/ca.crt /var/lib/kubelet/pki/kubelet*)
    put "$FOLDER/discovery.conf" 600 "$(printf %s "$DISCOVERY" | sed "s,https://api.invalid,$url,")"
    timeout "$TIMEOUT" kubeadm join --config "$FOLDER/join.yaml" && exit
  done
  sleep 15
done
fail "kubeadm join failed. If it says Unauthorized, the token has expired: make the user data anew"
