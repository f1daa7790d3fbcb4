# shellcheck shell=sh disable=SC2154
# What pip is run with. VIRTUALENV is a virtual environment's folder, or empty.
field path; printf '%s\n' "$PATH"
field temporary
if [ -d "${TMPDIR:-}" ]; then printf '%s\n' "$TMPDIR"; else echo /tmp; fi
[ -n "$VIRTUALENV" ] || exit 0
[ ! -e "$VIRTUALENV/bin/activate" ] || field exists
[ ! -x "$VIRTUALENV/bin/pip3" ] || field pip3
