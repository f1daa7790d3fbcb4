# shellcheck shell=sh disable=SC2154 # it follows running.sh and control.sh
# How the member that runs here is set up.
field unit; cat "$(systemctl show --value -p FragmentPath "$UNIT")" || exit
field settings; cat "$SETTINGS" || fail "its $UNIT does not take its settings from $SETTINGS"
field architecture; uname -m
field authority; echo "$ca"
field programs
for path in "$program" "$(command -v etcdctl)" "$(command -v etcdutl)"; do
  [ -z "$path" ] || echo "$path $(digest sha256 "$path")"
done
