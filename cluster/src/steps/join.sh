# shellcheck shell=sh
export PATH="$SEARCH_PATH"
# The kubelet goes straight to the API server, so kubeadm must too.
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
mkdir -p /etc/kubernetes && cd /etc/kubernetes && echo 1 >"$JOINING" || exit 1
systemctl stop kubelet
systemctl reset-failed kubelet 2>/dev/null
# Deletes what an earlier join to this cluster left, since kubeadm would refuse to overwrite it.
rm -f kubelet.conf bootstrap-kubelet.conf pki/ca.crt /var/lib/kubelet/pki/kubelet*

# On exit the bootstrap credentials are deleted. A kubelet that has no certificate by then can never
# get one, so it is stopped.
trap 'rm -rf "$FOLDER" bootstrap-kubelet.conf
  [ -e /var/lib/kubelet/pki/kubelet-client-current.pem ] || systemctl stop kubelet' EXIT
rm -rf "$FOLDER" && mkdir -m 700 "$FOLDER" || exit 1
printf %s "$DISCOVERY" >"$FOLDER/discovery.conf"
printf %s "$CONFIGURATION" >"$FOLDER/join.yaml"
# Each argument is a request for an image that the kubelet needs first. Those that the host lacks are
# pulled while kubeadm works. If that fails, the kubelet pulls them itself and reports why it cannot.
for request; do
  # shellcheck disable=SC2059 # the request consists of octal escapes
  { lacks_image "$request" && printf "$request" | cri ImageService/PullImage -m 600; } </dev/null >/dev/null 2>&1 &
done
started=$(date +%s)
kubeadm() { exec "$KUBEADM" "$@"; }
kubeadm join --config "$FOLDER/join.yaml" >"$FOLDER/output" 2>&1 &
child=$!
# This watchdog stops kubeadm early. It would otherwise wait four minutes for a kubelet that can
# never succeed.
logs_lasting_error() {
  journalctl -q --no-pager -o cat -u kubelet --since "@$started" |
    grep -qE 'proxyconnect tcp.*connection refused|address already in use|no space left on device'
}
(
  while sleep 1; do
    if [ $((SECONDS_LEFT % 10)) = 1 ] && logs_lasting_error; then
      echo "the kubelet logs an error that waiting would not fix" >"$FOLDER/why" && break
    fi
    [ $((SECONDS_LEFT -= 1)) -gt 0 ] || { echo "it did not finish in time" >"$FOLDER/why" && break; }
    [ "$(systemctl show --value -p NRestarts kubelet)" -lt 2 ] ||
      { echo "the kubelet keeps exiting" >"$FOLDER/why" && break; }
  done
  kill $child
) >/dev/null 2>&1 &
watchdog=$!
wait $child 2>/dev/null
status=$?
kill $watchdog 2>/dev/null
field output; cat "$FOLDER/output"
[ $status != 0 ] || exit 0
field failed; cat "$FOLDER/why"
true
