# shellcheck shell=sh
# Gives resolv.conf its options back after dhclient has written it.
zdnsupdate_config() {
  [ -n "${new_domain_search:-}${new_domain_name_servers:-}" ] || return 0
  others=$(grep -vE '^options (timeout|attempts|ndots)' /etc/resolv.conf)
  printf '%s\n' "$others" 'options @OPTIONS@' >/etc/resolv.conf
}
