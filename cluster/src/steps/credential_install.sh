# shellcheck shell=sh
set -e
umask 077
trap 'rm -f "$FILE.muster-key" "$FILE.muster"' EXIT
rm -f "$FILE.muster"
{ printf %s "$CERTIFICATE"; cat "$FILE.muster-key"; } >"$FILE.muster"
sync "$FILE.muster"
# The kubelet renews its client certificate only if the file is a symlink.
case $FILE in *-current.pem)
  dated=${FILE%current.pem}$(date -u +%Y-%m-%d-%H-%M-%S).pem
  mv -f "$FILE.muster" "$dated"
  ln -s "$dated" "$FILE.muster"
esac
mv -f "$FILE.muster" "$FILE"
relabel -R "${FILE%/*}"
