# shellcheck shell=sh
# The kubelet's files hold its key too, so only their certificates are printed.
cd /etc/kubernetes 2>/dev/null || exit 0
if [ -s kubelet.conf ]; then
  field kubeconfig; grep -e certificate-authority-data: -e client-certificate-data: kubelet.conf
  field client-certificate
  sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$(sed -n 's/^ *client-certificate: *//p' kubelet.conf)"
fi
for file in pki/ca.crt ssl/ca.crt; do [ ! -e $file ] || { field ca; cat $file; break; }; done
[ ! -e "$JOINING" ] || field joining
[ ! -e bootstrap-kubelet.conf ] || field bootstrap
if [ -e manifests/kube-apiserver.yaml ] || [ -e pki/ca.key ]; then field control-plane; fi
