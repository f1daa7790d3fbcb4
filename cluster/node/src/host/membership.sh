# shellcheck shell=sh
# The kubelet's files hold its key too, so only their certificates are printed.
kubeconfig=/etc/kubernetes/kubelet.conf
if [ ! -s $kubeconfig ] && [ -s /var/lib/kubelet/kubeconfig ] && grep -qs ^DAEMON_ARGS= /etc/sysconfig/kubelet; then
  field kops
  kubeconfig=/var/lib/kubelet/kubeconfig
fi
if [ -s $kubeconfig ]; then
  field kubeconfig; grep -e certificate-authority-data: -e client-certificate-data: $kubeconfig
  field client-certificate
  sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$(sed -n 's/^ *client-certificate: *//p' $kubeconfig)"
fi
[ ! -e "$DIRECT" ] || field direct
[ ! -e /var/lib/openyurt ] || field openyurt
cd /etc/kubernetes 2>/dev/null || exit 0
for file in pki/ca.crt ssl/ca.crt; do [ ! -e $file ] || { field ca; cat $file; break; }; done
[ ! -e "$JOINING" ] || field joining
[ ! -e bootstrap-kubelet.conf ] || field bootstrap
if [ -e manifests/kube-apiserver.yaml ] || [ -e manifests/kube-apiserver.manifest ] || [ -e pki/ca.key ]; then
  field control-plane
fi
