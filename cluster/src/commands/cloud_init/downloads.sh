# shellcheck shell=sh
# Takes five arguments for each binary: its file name, its URL, its folder, the download's checksum,
# and FILE=CHECKSUM for each file that was hashed on an existing node. Nothing is installed unless
# every download passes its check.
stage=$(mktemp -d /var/tmp/muster.XXXXXX) && cd "$stage" || exit
trap 'rm -rf "$stage"' EXIT
matches() { [ -n "$2" ] && [ "$(digest "${2%:*}" "$1")" = "${2#*:}" ]; }
while [ $# -gt 0 ]; do
  tries=0
  until curl -q -gfsSL ${UNVERIFIED:+-k} --connect-timeout 20 -y 60 -o download "$2"; do
    [ $((tries += 1)) -lt 20 ] || fail "cannot fetch $1"
    sleep 6
  done
  whole=$(matches download "$4" && echo good)
  [ -n "$whole$5" ] || fail "$1 has the wrong checksum; nothing was installed"
  mkdir -p new "good$3"
  case $1 in *.tgz) tar -C new --no-same-owner -xzf download ;; *) cp download "new/$1" ;; esac || exit
  find new -type f | while read -r file; do
    own=$(echo "$5" | tr ' ' '\n' | sed -n "s/^${file##*/}=//p")
    [ -n "$whole$own" ] || continue
    [ -n "$whole" ] || matches "$file" "$own" || fail "$1 has the wrong checksum; nothing was installed"
    mv "$file" "good$3/"
  done || exit
  rm -rf new
  shift 5
done
cd good && find . -type f | while read -r file; do
  install -D -m 755 "$file" "${file#.}" && relabel "${file#.}" || exit
done
