# shellcheck shell=bash
# The benchmarks of the playbook engine: how its cost grows with its input, its use of cores, and an inventory of
# 10,000 hosts. Source it after bench-play.sh.
# shellcheck disable=SC2154

# local_names COUNT: writes $work/names.ini, an inventory of that many hosts in groups of ten.
# The playbooks in tests/bench/shapes never contact them.
local_names() {
  awk -v count="$1" 'BEGIN {
    for (host = 0; host < count; host++) {
      if (host % 10 == 0) printf "[rack%d]\n", host / 10
      printf "node%d ip=10.%d.%d.%d\n", host, host / 65536, host / 256 % 256, host % 256
    }
    print "[all:vars]\nansible_connection=local" }' >"$work/names.ini"
}

# shape_cost PLAYBOOK SIZE: runs it three times, and prints the lowest CPU seconds and that run's peak megabytes.
shape_cost() {
  if grep -q '^# grows: hosts' "$1"; then local_names "$2"; else local_names 1; fi
  for _ in 1 2 3; do
    XDG_STATE_HOME=$work /usr/bin/time -f '%U %S %M' -o "$work/cost" \
      "$muster" play -i "$work/names.ini" -e "{size: $2}" "$1" </dev/null >/dev/null 2>"$work/errors" ||
      { tail -n 30 "$work/errors" >&2; return 1; }
    awk '{ print $1 + $2, int($3 / 1024) }' "$work/cost"
  done | sort -g | sed -n 1p
}

bench_growth() {
  local shape size small large megabytes
  for shape in "$WORKLOAD"/shapes/*.yml; do
    size=$(sed -n 's/^# grows: .* from //p' "$shape")
    read -r small _ < <(shape_cost "$shape" "$size")
    read -r large megabytes < <(shape_cost "$shape" $((10 * size)))
    printf '%-18s %5d: %5.2f s %6d: %5.2f s %4d MB %5.1f times\n' "$(basename "$shape" .yml)" "$size" "$small" \
      $((10 * size)) "$large" "$megabytes" "$(awk "BEGIN { print $large / $small }")"
  done
}

bench_cores() {
  local play=(env "XDG_STATE_HOME=$work" "$muster" play -i "$work/names.ini" "$WORKLOAD/templating.yml")
  local_names 200
  for _ in $(seq "$ROUNDS"); do
    measure one-core taskset -c 0 "${play[@]}"
    measure two-cores taskset -c 0,1 "${play[@]}"
  done
  compare "templating.yml on two cores, against one" two-cores one-core
}

# The inventory's hosts share 2,000 pairs of address and port: more connections than the open-file limit allows.
bench_names() {
  local host count addresses=()
  LAB_LIGHT=1 lab up h1 h2 h3 h4
  for host in h1 h2 h3 h4; do
    lab on "$host" iptables -t nat -A PREROUTING -p tcp --dport 2000:2499 -j REDIRECT --to-ports 22
    addresses+=("$(lab address "$host")")
  done
  for count in 1000 10000; do
    awk -v count="$count" -v addresses="${addresses[*]}" 'BEGIN { split(addresses, address)
      for (name = 0; name < count; name++) {
        pair = int(name / 5)
        printf "name%d ansible_host=%s ansible_port=%d\n", name, address[pair % 4 + 1], 2000 + int(pair / 4)
      } }' >"$work/names.ini"
    measure "names-$count" "$LAB" inside prlimit --nofile=1024:1024 env "HOME=$work" ANSIBLE_HOST_KEY_CHECKING=false \
      "$muster" play -i "$work/names.ini" -u ops --private-key "$(lab path key)" "$WORKLOAD/names.yml"
    [[ $(grep -c 'ok=3 .*unreachable=0 *failed=0 ' "$work/names-$count.out") == "$count" ]]
  done
  lab down
  compare "names.yml on 10,000 names, against 1,000" names-10000 names-1000
  echo "peak memory: $(peak_mb names-1000) MB and $(peak_mb names-10000) MB"
}

bench_plugin() {
  local ansible tag flags
  ansible=$(full_ansible)
  for tag in loop map for; do
    flags=(-i 'one,' -c local "$WORKLOAD/plugin/site.yml" --tags "$tag")
    for _ in $(seq "$ROUNDS"); do
      measure "ansible-$tag" "$ansible/ansible-playbook" "${flags[@]}"
      measure "muster-$tag" env "XDG_STATE_HOME=$work" "MUSTER_ANSIBLE_PYTHON=$ansible/python" \
        "$muster" play "${flags[@]}"
    done
    cmp <(grep total "$work/ansible-$tag.out") <(grep total "$work/muster-$tag.out")
    compare "10,000 calls of a Python filter in one $tag, against ansible-playbook" "muster-$tag" "ansible-$tag"
  done
}
