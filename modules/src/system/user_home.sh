# shellcheck shell=sh
# Makes a home folder. The arguments are its path, its owner, the skeleton, and a umask or nothing.
mkdir -p "$1" || exit
[ ! -d "$3" ] || cp -a "$3/." "$1" || exit
chown -Rh "$2" "$1" || exit
mask=${4:-$(awk '$1 == "UMASK" { print $2 }' /etc/login.defs)}
mode=$(awk '$1 == "HOME_MODE" { print $2 }' /etc/login.defs)
[ -z "$4" ] || mode=
chmod "${mode:-$(printf %o $((0777 & ~0${mask:-22})))}" "$1"
