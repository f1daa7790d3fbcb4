# shellcheck shell=sh
# The subset `network`.

gather_network() {
  set --
  for name in address mtu type operstate flags speed bridge/bridge_id bridge/stp_state bonding/slaves bonding/mode \
    bonding/miimon bonding/lacp_rate bonding/primary bonding/all_slaves_active bonding_slave/perm_hwaddr; do
    set -- "$@" /sys/class/net/*/"$name"
  done
  show_files "$@"
  show_links /sys/class/net/*/device /sys/class/net/*/device/driver/module
  for folder in /sys/class/net /sys/class/net/*/brif; do [ ! -d "$folder" ] || show_folder "$folder"; done
  field addresses; ip -o address
  field local_routes; ip -4 route show table local; ip -6 route show table local
  # Asking for a route sends nothing.
  field route4; ip -4 route get 8.8.8.8
  field route6; ip -6 route get 2404:6800:400a:800::1012
  has ethtool || return
  for folder in /sys/class/net/*/; do
    name=${folder%/}
    name=${name##*/}
    show_output "features $name" ethtool -k "$name"
    show_output "timestamping $name" ethtool -T "$name"
  done
}
