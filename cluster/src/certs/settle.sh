# shellcheck shell=sh
# Takes the arguments off the list of what must be restarted, and deletes the list once
# only its format's number is left.
[ $# != 0 ] && [ -e "$OWED" ] || exit 0
rest=$(grep -vxF "$(printf '%s\n' "$@")" "$OWED")
if [ "${rest:-1}" = 1 ]; then rm -f "$OWED"; else printf '%s\n' "$rest" >"$OWED.new" && mv "$OWED.new" "$OWED"; fi
