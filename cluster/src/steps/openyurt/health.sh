# shellcheck shell=sh
for check in healthz readyz; do
  # shellcheck disable=SC2016 # bash expands it
  reply=$(timeout 5 bash -c 'exec 3<>/dev/tcp/127.0.0.1/10267 &&
    printf "GET /v1/$0 HTTP/1.0\r\n\r\n" >&3 && cat <&3' $check 2>&1 | tail -n 1)
  [ "$reply" = OK ] || fail "its $check says: ${reply:-nothing}"
done
