# shellcheck shell=sh
# Makes the host's own keys, certificates and kubeconfigs, in place of the files in "$@". SERVERS has
# a line for each kubeconfig, with its name and its server. kubelet.conf is written last, so a host
# that has it has all of them.
systemctl stop kubelet 2>/dev/null
set -e
rm -f "$@"
for phase in $CERTIFICATE_PHASES; do init_phase certs "$phase"; done
printf '%s\n' "$SERVERS" | while read -r name server; do
  init_phase kubeconfig "$name" --kubeconfig-dir "$FOLDER"
  sed -i "s|^\( *server:\).*|\1 $server|" "$FOLDER/$name.conf"
  [ "$name" = kubelet ] || install -m 600 "$FOLDER/$name.conf" "/etc/kubernetes/$name.conf"
done
[ -e /root/.kube/config ] || install -D -m 600 /etc/kubernetes/admin.conf /root/.kube/config

# The kubelet renews only a certificate that is in its own folder, and not one in its kubeconfig.
store=/var/lib/kubelet/pki
pair=$store/kubelet-client-$(date +%Y-%m-%d-%H-%M-%S).pem
mkdir -p $store
rm -f $store/kubelet*
for part in certificate key; do
  sed -n "s/^ *client-$part-data: *//p" "$FOLDER/kubelet.conf" | base64 -d
done | (umask 077 && cat >"$pair")
ln -s "$pair" $store/kubelet-client-current.pem
sed -i "s#client-\(certificate\|key\)-data:.*#client-\1: $store/kubelet-client-current.pem#" "$FOLDER/kubelet.conf"
install -m 600 "$FOLDER/kubelet.conf" /etc/kubernetes/.kubelet.conf.muster
mv /etc/kubernetes/.kubelet.conf.muster /etc/kubernetes/kubelet.conf
