# shellcheck shell=sh
field unit
systemctl show -p ActiveState -p UnitFileState -p NeedDaemonReload -- "$UNIT"
# systemd makes this link when it starts the unit. Comparing with it also catches a file that an
# interrupted run wrote.
started=/run/systemd/units/invocation:$UNIT
field newer
[ $# = 0 ] || [ ! -L "$started" ] || find "$@" -newer "$started" -type f ! -name ".*"
true
