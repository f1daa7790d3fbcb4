# shellcheck shell=sh
# The steps that replace one member's data. STEP names one. Their files are in the data folder, so
# that the new data is on the same disk as the old.
work=$DATA/muster-restore

receive() {
  # shellcheck disable=SC2174 # only the data's own folder is to be private
  mkdir -p -m 700 "$DATA" && rm -rf "$work" && mkdir -m 700 "$work" && : >"$work/snapshot.db" || exit
  free=$(($(stat -f -c '%a * %S' "$DATA")))
  [ "$free" -ge $((BYTES * 3)) ] || fail "$DATA has $free bytes free, less than three times the snapshot's $BYTES"
}

# A stacked etcd's tools are in its image.
mount_image() {
  root=/run/muster-etcd-image
  unmount() { ctr -n k8s.io images unmount --rm $root >/dev/null 2>&1; rmdir $root 2>/dev/null; }
  unmount
  trap unmount EXIT
  mkdir -p $root
  ctr -n k8s.io images mount "$IMAGE" $root >/dev/null || fail "cannot open the image $IMAGE"
  TOOLS="$root/usr/local/bin $root/usr/bin $root/bin $TOOLS"
}

find_tool() {
  for name in etcdutl etcdctl; do
    for folder in $TOOLS; do [ ! -x "$folder/$name" ] || { echo "$folder/$name" && return; }; done
  done
}

unpack() {
  [ "$(digest sha256 "$work/snapshot.db")" = "$SHA256" ] || fail "the snapshot was damaged on the way"
  PATH=$TOOLS:$PATH
  [ -z "$IMAGE" ] || mount_image
  tool=$(find_tool)
  [ -n "$tool" ] || fail "it has neither etcdutl nor etcdctl"
  "$tool" snapshot restore --help 2>&1 | grep -q bump-revision ||
    fail "its ${tool##*/} cannot restore with a new revision; put an etcdutl of 3.5.10 or later in ${TOOLS##* }"
  env -i "$tool" snapshot restore "$work/snapshot.db" --data-dir "$work/data" --mark-compacted "$@" >"$work/log" 2>&1 ||
    fail "${tool##*/} cannot restore the snapshot: $(tail -n 3 "$work/log")"
  rm "$work/snapshot.db"
}

replace() {
  [ -d "$work/data/member" ] || fail "the new data is gone from $work"
  [ ! -d "$DATA/member" ] || mv -T "$DATA/member" "$DATA/replaced-$(date +%Y-%m-%d_%H:%M:%S)" || exit
  mv -T "$work/data/member" "$DATA/member" || exit
  relabel -R "$DATA/member"
  sync -f "$DATA"
  field kept; ls -d "$DATA"/replaced-* 2>/dev/null
  true
}

# A record of over a day is of a restore that was given up, and does not count.
probe() {
  [ -d "$DATA/member" ] || field no-data
  [ -z "$(find "$work/started" -mmin -1440 2>/dev/null)" ] || [ "$(cat "$work/started")" != "1 $1" ] || field started
}

case $STEP in
  receive) receive ;;
  append) cat >>"$work/snapshot.db" ;;
  unpack) unpack "$@" ;;
  replace) replace ;;
  # The first word of the record is its format's version.
  record) echo "1 $1" >"$work/started" && sync "$work/started" ;;
  probe) probe "$1" ;;
  finish) rm -rf "$work" ;;
esac
