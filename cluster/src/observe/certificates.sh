# shellcheck shell=sh
# Prints the certificates in the files that exist, and the public half of any CA's key. Some files
# also hold a key, which is never printed.
[ "$(id -u)" = 0 ] || fail "muster needs root here; use -b, or log in as root"
field now; date +%s
field pending-restarts; cat "$PENDING" 2>/dev/null
kubernetes=/etc/kubernetes/pki
[ -d $kubernetes ] || kubernetes=/etc/kubernetes/ssl
for file in /var/lib/kubelet/pki/kubelet-client-current.pem /var/lib/kubelet/pki/kubelet-server-current.pem \
  /var/lib/kubelet/pki/kubelet.crt /var/lib/kubelet/pki/kubelet-serving.pem /var/lib/kube-proxy/kube-proxy.pem \
  "$ETCD_FOLDER"/*.pem "$kubernetes"/*.crt "$kubernetes"/etcd/*.crt \
  /etc/calico/certs/cert.crt /etc/cilium/certs/cert.crt; do
  case $file in *-key.pem) continue ;; esac
  [ -f "$file" ] || continue
  field "pem $file"; sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file"
  case $file in *ca.crt) key=${file%.crt}.key ;; */ca.pem) key=${file%.pem}-key.pem ;; *) continue ;; esac
  [ ! -f "$key" ] || { field "key $key"; openssl pkey -in "$key" -passin pass: -pubout; }
done
for file in /etc/kubernetes/*.conf /root/.kube/config; do
  [ "$(grep -sc client-certificate-data: "$file")" != 1 ] ||
    { field "kubeconfig $file"; grep client-certificate-data: "$file"; }
done
[ ! -f /etc/kubernetes/manifests/kube-apiserver.yaml ] || field control-plane
[ ! -e "$DIRECT" ] || field direct
