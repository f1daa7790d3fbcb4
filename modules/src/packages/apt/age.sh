# shellcheck shell=sh
# When apt's lists were last fetched.
stamp=/var/lib/apt/periodic/update-success-stamp
field now; date +%s
field updated; stat -c %Y "$stamp" 2>/dev/null || stat -c %Y /var/lib/apt/lists
field exact; stat -c %y /var/lib/apt/lists "$stamp"
exit 0
