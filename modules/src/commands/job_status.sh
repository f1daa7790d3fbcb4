# shellcheck shell=sh
cd "$1" 2>/dev/null || exit 0
field about; cat about
[ -e rc ] || exit 0
field rc; cat rc
field start; stat -c %Y about
field end; stat -c %Y rc
field stderr; cat stderr
field stdout; cat stdout
