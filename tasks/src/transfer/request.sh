# shellcheck shell=sh
# Sends the request that standard input describes, as a configuration file of curl's.
has curl || { field no-curl; exit 0; }
field content
{ error=$(curl -q -K - -gsSL --connect-timeout 6 -m 20 --retry 1 -w "
$(field status)
%{http_code}" 2>&1 >&3); } 3>&1
code=$?
case $code in 60 | 77) ! has apt-get || [ -e /etc/ssl/certs/ca-certificates.crt ] || field no-curl ;; esac
field code; echo $code
field error; printf '%s\n' "$error" | tail -n 1
