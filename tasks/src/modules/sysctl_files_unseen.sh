# shellcheck shell=sh
# The arguments are pairs: a pattern for the lines that set a key, and the line that is to win.
contradicts() {
  wanted=$(echo "${2#*=}" | tr -d ' ')
  grep -sE "$1" "$3" | tail -n 1 | tr -d ' \t' | cut -d= -f2- | grep -qvxF -- "$wanted"
}
while [ $# -gt 0 ]; do
  last=$(for file in /etc/sysctl.d/*.conf /run/sysctl.d/*.conf /usr/local/lib/sysctl.d/*.conf \
    /usr/lib/sysctl.d/*.conf; do
    ! contradicts "$1" "$2" "$file" || echo "${file##*/}"
  done | sort | tail -n 1)
  [ -z "$last" ] || echo "$2" >>"/etc/sysctl.d/$last.muster.conf" || exit 1
  if contradicts "$1" "$2" /etc/sysctl.conf; then
    printf '\n# muster BEGIN\n%s\n# muster END\n' "$2" >>/etc/sysctl.conf || exit 1
  fi
  shift 2
done
