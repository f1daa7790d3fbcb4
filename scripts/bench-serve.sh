# shellcheck shell=bash
# The benchmark of the job server, on loopback. Source it after measure.sh.
# shellcheck disable=SC2154

LISTS=('api/v2/jobs/?order_by=-id' 'api/v2/jobs/?order_by=-finished&status=failed' 'api/v2/jobs/?order_by=-id&name=job3'
  'api/v2/job_templates/2/jobs/?order_by=-finished' api/v2/job_templates/ ui/jobs)
declare -A urls tokens servers

# start_server NAME RUNS JOBS: starts a server for jobs.yml. Its history has that many jobs and runs, of which a tenth
# failed.
start_server() {
  local state=$work/state-$1
  command -v sqlite3 >/dev/null || as_root apt-get install -y -qq sqlite3 >/dev/null
  tokens[$1]=$("$muster" token create bench --state "$state")
  sqlite3 "$state/muster.db" "
    INSERT INTO jobs (name, created, schedule, served_until)
      SELECT 'job' || value, 0, '', 0 FROM generate_series(1, $3);
    INSERT INTO runs (job_id, status, launch_type, launched_by, launch, created, started, finished)
      SELECT 1 + value % $3, iif(value / 10 % 10, 'successful', 'failed'), 'scheduled', '', '{\"check\": false}',
        time, time, time + 900
      FROM (SELECT value, ($EPOCHSECONDS - ($2 - value) * 60) * 1000 AS time FROM generate_series(1, $2))"
  "$muster" serve --jobs "$work/jobs.yml" --state "$state" --listen 127.0.0.1:0 2>"$state.log" &
  servers[$1]=$!
  until urls[$1]=$(grep -o 'http://[0-9.:]*' "$state.log"); do kill -0 "${servers[$1]}"; sleep 0.1; done
}

# api_request SERVER PATH CURL_FLAG...
api_request() { curl -fsS --noproxy '*' -H "Authorization: Bearer ${tokens[$1]}" "${@:3}" "${urls[$1]}/$2"; }

resident_mb() { awk -v field="$2:" '$1 == field { printf "%.0f", $2 / 1024 }' "/proc/${servers[$1]}/status"; }

# measure_run NAME VIEWERS: launches a run and records its duration as NAME. Once a second, each viewer makes the
# request of a run page that has fallen behind the log.
measure_run() {
  local run=$((++last_run)) viewers=() elapsed
  for _ in $(seq 600); do echo "url = ${urls[large]}/ui/runs/$run?after=1"; done >"$work/looks"
  : >"$work/answers"
  for _ in $(seq "$2"); do
    curl -s -w '%{stderr}%{http_code}\n' --noproxy '*' --rate 1/s -H "Authorization: Bearer ${tokens[large]}" \
      -K "$work/looks" >/dev/null 2>>"$work/answers" &
    viewers+=($!)
    sleep 0.02
  done
  api_request large api/v2/job_templates/1/launch/ -X POST >/dev/null
  until api_request large "api/v2/jobs/$run/" >"$work/run" && grep -q '"event_processing_finished":true' "$work/run"; do
    sleep 1
  done
  ((${#viewers[@]} == 0)) || kill "${viewers[@]}"
  grep -q '"status":"successful"' "$work/run"
  elapsed=$(grep -o '"elapsed":[0-9.]*' "$work/run")
  elapsed=${elapsed#*:}
  (($(grep -c 200 "$work/answers") >= $2 * (${elapsed%.*} - 1))) ||
    { echo "the viewers were not answered each second" >&2; return 1; }
  echo "$elapsed" >>"$work/$1"
  log_bytes=$(api_request large "api/v2/jobs/$run/stdout/?format=txt_download" | wc -c)
  rm "$work"/state-large/logs-1/*/"$run".*
}

bench_serve() (
  local index size last_run=100000 log_bytes
  {
    echo jobs:
    printf -- '- {name: job%d, command: play, playbook: loud.yml, inventory: hosts, schedule: "@yearly"}\n' {1..10}
  } >"$work/jobs.yml"
  echo 'host[01:10] ansible_connection=local' >"$work/hosts"
  cp tests/bench/loud.yml "$work"
  trap 'kill "${servers[@]}"' EXIT
  start_server small 1000 10
  start_server large 100000 10
  sleep 10
  echo "idle, with 100,000 runs stored: $(resident_mb large VmRSS) MB"

  for index in "${!LISTS[@]}"; do
    for _ in $(seq "$ROUNDS"); do
      for size in small large; do
        measure "$size-$index" curl -fsS --noproxy '*' -H "Authorization: Bearer ${tokens[$size]}" \
          "${urls[$size]}/${LISTS[index]}#[1-500]"
      done
    done
    compare "500 times ${LISTS[index]}, with 100,000 runs against 1,000" "large-$index" "small-$index"
  done

  # A shared machine's speed varies by more than the effect being measured, so this takes many pairs, in both orders.
  for _ in $(seq $((3 * ROUNDS))); do
    measure_run unwatched 0
    measure_run by-50 50
    measure_run by-50 50
    measure_run unwatched 0
  done
  compare "a run with a log of $((log_bytes / 1000000)) MB, with 50 viewers against none" by-50 unwatched
  compare_pairs by-50 unwatched
  echo "the server's peak memory: $(resident_mb large VmHWM) MB"
)

# declare_jobs COUNT SCHEDULE
declare_jobs() {
  local number
  echo jobs:
  for number in $(seq "$1"); do
    echo "- {name: job$number, command: play, playbook: quiet.yml, inventory: 'host$number,', schedule: '$2'}"
  done
}

# What many jobs cost: the server's processor time for each scheduled run, and the time of the jobs page.
bench_jobs() (
  local count runs path size
  local -A microseconds
  echo '[{hosts: all, gather_facts: false, tasks: [debug: ]}]' >"$work/quiet.yml"
  trap 'kill "${servers[@]}" 2>/dev/null' EXIT
  for count in 100 1000; do
    declare_jobs "$count" '*/5 * * * * *' >"$work/jobs.yml"
    start_server "busy$count" 0 "$count"
    sleep 30
    runs=$(api_request "busy$count" 'api/v2/jobs/?status=successful' | grep -oP '^\{"count":\K\d+')
    microseconds[$count]=$(awk -v runs="$runs" -v hertz="$(getconf CLK_TCK)" \
      '{ printf "%d", ($14 + $15) / hertz / runs * 1e6 }' "/proc/${servers[busy$count]}/stat")
    kill "${servers[busy$count]}"
    wait "${servers[busy$count]}" || true
  done
  echo "the server's processor time for a run: ${microseconds[1000]} µs with 1,000 jobs," \
    "${microseconds[100]} µs with 100"

  declare_jobs 1000 @yearly >"$work/jobs.yml"
  start_server some 10000 1000
  start_server many 100000 1000
  for path in 'ui/jobs?page=9' 'ui/jobs?search=job1'; do
    for _ in $(seq "$ROUNDS"); do
      for size in some many; do
        measure "$size-${path//[\/?]/-}" curl -fsS --noproxy '*' -H "Authorization: Bearer ${tokens[$size]}" \
          "${urls[$size]}/$path#[1-100]"
      done
    done
    compare "100 times $path of 1,000 jobs, with 100,000 runs against 10,000" {many,some}"-${path//[\/?]/-}"
  done
)
