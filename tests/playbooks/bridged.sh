# shellcheck shell=sh
# Prints the state that bridged.yml leaves on a host.
for file in /srv/ledger /srv/other /tmp/of-nobody /etc/gitconfig; do stat -c '%n %U %a' "$file" && cat "$file"; done
grep -v '^#' /etc/security/limits.conf
