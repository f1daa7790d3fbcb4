# shellcheck shell=bash
# Timing, for the benchmarks. Results go under $work, which own_lab makes.
# shellcheck disable=SC2154

ROUNDS=${ROUNDS:-5}
[[ -x /usr/bin/time ]] || as_root apt-get install -y -qq time >/dev/null

# measure NAME COMMAND...: runs it as root, and adds its seconds and peak kilobytes to NAME's record.
measure() {
  local name=$1 start=$EPOCHREALTIME
  shift
  as_root /usr/bin/time -f %M -o "$work/memory" "$@" </dev/null >"$work/$name.out" 2>"$work/$name.err" ||
    { tail -n 30 "$work/$name".{out,err} >&2; return 1; }
  awk -v start="$start" -v end="$EPOCHREALTIME" '{ print end - start, $1 }' "$work/memory" >>"$work/$name"
}

median() { sort -g "$work/$1" | awk '{ seconds[NR] = $1 } END { print seconds[int((NR + 1) / 2)] }'; }

peak_mb() { (cd "$work" && awk '$2 > most { most = $2 } END { printf "%.0f", most / 1024 }' "$@"); }

# compare TITLE OURS THEIRS
compare() {
  awk -v title="$1" -v ours="$(median "$2")" -v theirs="$(median "$3")" 'BEGIN {
    printf "%s: %.3f s and %.3f s, ratio %.3f (%.1f times as fast)\n", title, ours, theirs, ours / theirs, theirs / ours }'
}

# compare_pairs OURS THEIRS: the median ratio of each time to its neighbour's, and the ranks that hold the true one 95 times in 100.
compare_pairs() {
  awk 'NR == FNR { ours[FNR] = $1; next } { print ours[FNR] / $1 }' "$work/$1" "$work/$2" | sort -g | awk '{ ratio[NR] = $1 } END {
    low = int((NR + 1) / 2 - 0.98 * sqrt(NR)); if (low < 1) low = 1
    printf "  by %d pairs: ratio %.3f, 95%% interval %.3f to %.3f\n", NR, (ratio[int((NR + 1) / 2)] + ratio[int(NR / 2) + 1]) / 2, ratio[low], ratio[NR + 1 - low] }'
}
