# shellcheck shell=bash
# Timing, for the benchmarks. Results go under $work, which own_lab makes.
# shellcheck disable=SC2154

ROUNDS=${ROUNDS:-5}
[[ -x /usr/bin/time ]] || as_root apt-get install -y -qq time >/dev/null

# ansible_folder REQUIREMENT...: the bin folder of a cached Python environment that has them.
ansible_folder() {
  local folder
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/muster-bench/$(cksum <<<"$*" | cut -d' ' -f1)
  if [[ ! -x $folder/bin/ansible ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || as_root apt-get install -y -qq python3-venv >&2
    python3 -m venv "$folder" >&2
    "$folder/bin/pip" install -q "$@" >&2
  fi
  echo "$folder/bin"
}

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
