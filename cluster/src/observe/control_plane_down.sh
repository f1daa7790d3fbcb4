# shellcheck shell=sh
# Prints `down` if the API server does not run, takes no connection, or says that it is not ready.
process=$(grep -lsx kube-apiserver /proc/[0-9]*/comm | head -n 1)
[ -n "$process" ] || { field down; exit 0; }
flag() { tr '\0' '\n' <"${process%comm}cmdline" | sed -n "s/^--$1=//p" | tail -n 1; }
port=$(flag secure-port)
address=$(flag bind-address)
case $address in '' | 0.0.0.0 | ::) address=127.0.0.1 ;; *:*) address="[$address]" ;; esac
status=$(curl -q -gsk --noproxy '*' -m 10 -o /dev/null -w '%{http_code}' "https://$address:${port:-6443}/readyz")
# curl exits with 7 if the connection is refused, and with 28 if there is no answer.
case "$? $status" in "7 "* | "28 "* | "0 5"*) field down ;; esac
