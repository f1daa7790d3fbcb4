# shellcheck shell=sh
# The arguments are the sysctl lines that must override the host's other files.
contradicts() {
  tr -d ' \t' <"$1" | grep -E "^-?$key=" | tail -n 1 | cut -d= -f2- | grep -qvxF -- "$value"
} 2>/dev/null
for line; do
  key=$(echo "${line%% =*}" | sed 's/^-//; s|[./]|[./]|g; s/\*/[*]/g')
  value=$(echo "${line#*=}" | tr -d ' ')
  last=$(for file in /etc/sysctl.d/*.conf /run/sysctl.d/*.conf /usr/local/lib/sysctl.d/*.conf \
    /usr/lib/sysctl.d/*.conf; do
    ! contradicts "$file" || echo "${file##*/}"
  done | sort | tail -n 1)
  [ -z "$last" ] || echo "$line" >>"/etc/sysctl.d/$last.muster.conf" || exit 1
  ! contradicts /etc/sysctl.conf || printf '\n# muster BEGIN\n%s\n# muster END\n' "$line" >>/etc/sysctl.conf || exit 1
done
