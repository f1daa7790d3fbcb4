# shellcheck shell=sh disable=SC2154
inspect "$1"
if ! [ -e "$1" ] && ! [ -L "$1" ]; then
  [ -d "$near" ] || fail "Not a directory"
  exit 0
fi
[ ! -r "$1" ] || field readable
[ ! -w "$1" ] || field writeable
[ ! -x "$1" ] || field executable
[ -n "$FOLLOW" ] || [ ! -L "$1" ] || SUM=
if [ -n "$SUM" ] && [ -f "$1" ] && [ -r "$1" ]; then field sum; sum_of "$SUM" "$1" || exit; fi
if [ -n "$MIME" ] && has file; then field mime; file -b --mime-type --mime-encoding "$1"; fi
if [ -n "$FLAGS" ] && has lsattr; then field flags; lsattr -vd "$1" 2>/dev/null; fi
if [ -n "$CONTEXT" ] && [ -e /sys/fs/selinux/enforce ]; then field context; stat -c %C "$1" || exit; fi
exit 0
