# shellcheck shell=sh
set -e
[ -z "$UNMASK" ] || systemctl -q unmask -- "$UNIT"
[ -z "$ENABLE" ] || systemctl -q enable --no-reload -- "$UNIT"
# A reload takes longer than all the rest, and a unit that systemd has yet to load needs none.
current=$(systemctl show -p LoadState -p UnitFileState -p NeedDaemonReload -- "$UNIT" |
  grep -cx -e LoadState=loaded -e UnitFileState=enabled -e NeedDaemonReload=no || true)
[ "$current" = 3 ] || systemctl daemon-reload
[ -z "$START" ] || systemctl restart -- "$UNIT" || {
  journalctl -q --no-pager -o cat -n 8 -u "$UNIT" >&2
  fail "$UNIT did not start; see: journalctl -u $UNIT"
}
