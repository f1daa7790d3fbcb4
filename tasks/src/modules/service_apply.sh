# shellcheck shell=sh
set -e
[ -z "$UNMASK" ] || systemctl -q unmask -- "$UNIT"
[ -z "$ENABLE" ] || systemctl -q enable --no-reload -- "$UNIT"
systemctl daemon-reload
[ -z "$START" ] || systemctl restart -- "$UNIT" || {
  journalctl -q --no-pager -o cat -n 8 -u "$UNIT" >&2
  fail "$UNIT did not start; see: journalctl -u $UNIT"
}
