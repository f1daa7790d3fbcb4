# shellcheck shell=bash
# The benchmarks of connections: a large file, a slow link and a bastion. Source it after measure.sh and bench-play.sh.
# shellcheck disable=SC2154

# play_on_first_host NAME PLAYBOOK FLAG...: times a playbook on the host h001, and records it as NAME.
play_on_first_host() {
  measure "$1" "$LAB" inside "$muster" play -i "$work/inv/inventory.ini" -l h001 "$work/$2" "${@:3}"
}

bench_transfer() {
  local scp=(scp -q -F none -i "$(lab path key)")
  LAB_LIGHT=1 LAB_FAMILY=logins lab up h001
  lab inventory "$work/inv"
  head -c 1G /dev/urandom >"$work/large"
  echo '[{hosts: all, gather_facts: false, tasks: [copy: {src: large, dest: /srv/large}]}]' >"$work/copy.yml"
  for _ in $(seq "$ROUNDS"); do
    lab on h001 'rm -f /srv/large; sync'
    measure scp "$LAB" inside "${scp[@]}" -o "UserKnownHostsFile=$(lab path known_hosts)" \
      "$work/large" "root@$(lab address h001):/srv/large"
    lab on h001 'rm -f /srv/large; sync'
    play_on_first_host copy copy.yml
    [[ $(lab on h001 'cksum </srv/large') == $(cksum <"$work/large") ]]
  done
  lab down
  compare "copying 1 GiB, against scp" copy scp
  echo "peak memory of that: $(peak_mb copy) MB"
}

# Measures what latency adds to one operation. converge.yml has 30 operations, and twice.yml runs them all twice with
# the same login, so the difference between their times is the cost of 30 operations.
bench_latency() {
  local relay="--ssh-extra-args=-o 'ProxyCommand=python3 $WORKLOAD/relay.py %h %p"
  LAB_LIGHT=1 LAB_FAMILY=tools lab up h001
  lab inventory "$work/inv"
  cp -r "$WORKLOAD"/* "$work"
  { cat "$work/converge.yml"; sed '1,/^  tasks:/d' "$work/converge.yml"; } >"$work/twice.yml"
  play_on_first_host first converge.yml
  for _ in $(seq "$ROUNDS"); do
    for delay in 0 25; do
      play_on_first_host "once-$delay" converge.yml "$relay $delay'"
      play_on_first_host "twice-$delay" twice.yml "$relay $delay'"
    done
  done
  lab down
  awk -v delayed="$(median twice-25) $(median once-25)" -v undelayed="$(median twice-0) $(median once-0)" 'BEGIN {
    split(delayed, f); split(undelayed, n)
    each = (f[1] - f[2] - n[1] + n[2]) / 30;
    printf "a round trip of 50 ms adds %.1f ms to an operation that changes nothing, ratio %.2f\n",
      each * 1000, each / 0.05 }'
}

bench_bastion() {
  local ping=("$LAB" inside "$muster" exec 'h*' -i "$work/inv/inventory.ini" -m ping -f 200)
  light_hosts 1 200
  LAB_LIGHT=1 lab up gate
  for _ in $(seq 10); do
    measure direct "${ping[@]}"
    measure behind "${ping[@]}" --ssh-extra-args "-J ops@$(lab address gate)"
    [[ $(grep -c SUCCESS "$work/behind.out") == 200 ]]
  done
  echo "in ten runs all 200 hosts answered, and the bastion saw" \
    "$(lab on gate journalctl -u ssh | grep -c 'Accepted publickey for ops') logins"
  lab down
  compare "ping of 200 hosts behind a bastion, against none" behind direct
}
