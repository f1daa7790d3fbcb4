# shellcheck shell=sh
field active; sed 1d /proc/swaps
field units; systemctl list-units --all --type=swap --plain --no-legend
field target; systemctl is-enabled swap.target
field services
# These services turn swap on by themselves, outside swap.target.
for service in dphys-swapfile zramswap zram-config armbian-zram-config; do
  for link in /etc/systemd/system/*.wants/"$service.service"; do
    [ ! -L "$link" ] || echo "$service.service"
  done
done
