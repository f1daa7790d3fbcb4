# shellcheck shell=sh disable=SC2174 # only the data's own folder is to be private
set -e
mkdir -p -m 700 "$DATA"
systemctl daemon-reload
systemctl -q enable "$UNIT"
systemctl reset-failed "$UNIT" || true
systemctl start --no-block "$UNIT"
