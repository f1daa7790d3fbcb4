# shellcheck shell=sh
# Prints those of the URLs in "$@" at which a server answers with a certificate from a CA on standard
# input. At /readyz it must also say that it is ready.
authorities=$(cat)
answers() {
  status=$(printf '%s\n' "$authorities" |
    curl -q -gs --noproxy '*' -m 4 --cacert /dev/stdin -o /dev/null -w '%{http_code}' "$1") || return
  [ "$status" = 200 ] || [ "${1##*/}" != readyz ]
}
field answering
for url; do answers "$url" && echo "${url%/*}" & done
wait
