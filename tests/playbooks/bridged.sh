# shellcheck shell=sh
# What bridged.yml leaves.
for file in /srv/ledger /srv/other /tmp/of-nobody /etc/gitconfig; do stat -c '%n %U %a' "$file" && cat "$file"; done
grep -v '^#' /etc/security/limits.conf
