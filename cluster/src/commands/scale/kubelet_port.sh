# shellcheck shell=sh
# Connects to the kubelet's port at each address in "$@", all at once, and prints those that are
# blocked. Before a join nothing listens there, so a refused connection shows that nothing blocks
# the port.
dial() {
  # shellcheck disable=SC2016 # bash expands it
  output=$(timeout 4 bash -c 'exec 3<>"/dev/tcp/$0/10250"' "$1" 2>&1)
  case $?:$output in
    124:*) echo "$1 no answer in 4 s" ;;
    *"No route to host"*) echo "$1 no route to host, or a firewall rejects it" ;;
    *"Network is unreachable"*) echo "$1 the network is unreachable" ;;
  esac
}
field blocked
for address; do dial "$address" & done
wait
