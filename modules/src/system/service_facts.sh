# shellcheck shell=sh
# Lists the services of each service manager that the host has.
field scripts
if has chkconfig; then
  chkconfig --list 2>/dev/null | while read -r name _ _ _ level_3 _; do
    case $level_3 in 3:*) ;; *) continue ;; esac
    if service "$name" status </dev/null >/dev/null 2>&1; then state=running; else state=stopped; fi
    echo "chkconfig $name $state $level_3"
  done
elif has rc-status; then
  field openrc; rc-status -a -s -m | grep '^ '
  field runlevels; rc-update show -v
elif has service; then
  service --status-all 2>/dev/null
fi
[ -d /run/systemd/system ] || exit 0
field units; systemctl list-units --no-pager --no-legend --plain --type service --all || exit
field files; systemctl list-unit-files --no-pager --no-legend --type service --all
