# shellcheck shell=bash
# Timing, for the benchmarks. Results go under $work, which use_temporary_lab makes.
# shellcheck disable=SC2154

ROUNDS=${ROUNDS:-5}
[[ -x /usr/bin/time && -x /usr/bin/jq ]] || as_root apt-get install -y -qq time jq >/dev/null

# The processor seconds that the whole machine has used since it booted.
busy_seconds() {
  awk -v tick="$(getconf CLK_TCK)" '{ printf "%.2f", ($2 + $3 + $4 + $7 + $8) / tick; exit }' /proc/stat
}

# measure NAME COMMAND...: runs it as root, and adds a line to NAME's record: its seconds, its peak kilobytes, its own
# processor seconds and those of the whole machine.
measure() {
  local name=$1 busy start
  busy=$(busy_seconds)
  start=$EPOCHREALTIME
  shift
  as_root /usr/bin/time -f '%M %U %S' -o "$work/memory" "$@" </dev/null >"$work/$name.out" 2>"$work/$name.err" ||
    { tail -n 30 "$work/$name".{out,err} >&2; return 1; }
  awk -v start="$start" -v end="$EPOCHREALTIME" -v before="$busy" -v after="$(busy_seconds)" \
    '{ print end - start, $1, $2 + $3, after - before }' "$work/memory" >>"$work/$name"
}

# median NAME [COLUMN]: prints the median of a column of NAME's record; by default, of the elapsed seconds.
median() {
  cut -d' ' -f"${2:-1}" "$work/$1" | sort -g | awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] }'
}

# processor_use NAME...: prints the processor time of each measured command, and that of the rest of the machine.
processor_use() {
  local name
  for name; do
    awk -v name="$name" -v seconds="$(median "$name")" -v own="$(median "$name" 3)" -v all="$(median "$name" 4)" \
      -v cores="$(nproc)" 'BEGIN {
      printf "%s: in %.2f s, the command used %.2f processor seconds and the rest of the machine %.2f; %.0f%% idle\n",
        name, seconds, own, all - own, 100 - 100 * all / (seconds * cores) }'
  done
}

# timeline FILE HOST: when each phase began, and when each of the host's tasks began and ended, from a run's events.
timeline() {
  jq -rs --arg host "$2" '.[0].time_ms as $start | .[] | (.time_ms - $start) as $now |
    if .event == "phase_started" then [$now, "", .phase + ":"]
    elif .event == "task_finished" and .host == $host then [$now - .duration_ms, $now, "  " + .task]
    else empty end | @tsv' "$1"
}

peak_mb() { (cd "$work" && awk '$2 > most { most = $2 } END { printf "%.0f", most / 1024 }' "$@"); }

# compare TITLE OURS THEIRS: prints the median times of two records, and their ratio.
compare() {
  awk -v title="$1" -v ours="$(median "$2")" -v theirs="$(median "$3")" 'BEGIN {
    printf "%s: %.3f s and %.3f s, ratio %.3f (%.1f times as fast)\n",
      title, ours, theirs, ours / theirs, theirs / ours }'
}

# compare_pairs OURS THEIRS: divides each time in OURS by the time on the same line of THEIRS, and prints the median
# ratio with its 95% confidence interval, taken from the ranks.
compare_pairs() {
  awk 'NR == FNR { ours[FNR] = $1; next } { print ours[FNR] / $1 }' "$work/$1" "$work/$2" | sort -g |
    awk '{ ratio[NR] = $1 } END {
      low = int((NR + 1) / 2 - 0.98 * sqrt(NR)); if (low < 1) low = 1
      printf "  by %d pairs: ratio %.3f, 95%% interval %.3f to %.3f\n",
        NR, (ratio[int((NR + 1) / 2)] + ratio[int(NR / 2) + 1]) / 2, ratio[low], ratio[NR + 1 - low] }'
}
