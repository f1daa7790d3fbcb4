# shellcheck shell=bash
# The benchmark of playbooks: tests/bench/converge.yml with nothing left to change. Source it after measure.sh.
# shellcheck disable=SC2154

WORKLOAD=$PWD/tests/bench

# light_hosts FIRST LAST: boots the hosts of those numbers with LAB_LIGHT, 20 at a time, and writes the inventory.
light_hosts() {
  local first
  for first in $(seq "$1" 20 "$2"); do
    # shellcheck disable=SC2046 # one word for each host
    LAB_LIGHT=1 LAB_FAMILY=tools lab up $(seq -f h%03g "$first" $((first + 19)))
  done
  lab inventory "$work/inv"
}

converge() {
  measure "$1" "$LAB" inside env "HOME=$work" \
    "$muster" play -i "$work/inv/inventory.ini" "$WORKLOAD/converge.yml" "${@:2}"
}

# one_module NAME: times that module alone, on every host.
one_module() {
  measure "$1" "$LAB" inside env "HOME=$work" "$muster" exec -i "$work/inv/inventory.ini" kube_node -b -m "$1"
}

# Times the baseline: converge.yml's checks as one shell script, over one ssh for each host, all in parallel.
measure_plain_shell() {
  sed -n 's/.*ansible_host=\([^ ]*\).*/\1/p' "$work/inv/inventory.ini" >"$work/addresses"
  # shellcheck disable=SC2016 # the inner shell expands them
  measure floor "$LAB" inside xargs -a "$work/addresses" -P 20 -I% sh -c '"$@" <"$0"' "$WORKLOAD/converge.sh" \
    ssh -F none -i "$(lab path key)" -o "UserKnownHostsFile=$(lab path known_hosts)" \
    -o KexAlgorithms=curve25519-sha256 ops@% 'sudo sh'
}

# by_ansible NAME BIN_FOLDER SETTING...: times converge.yml under Ansible, with each SETTING in its environment.
by_ansible() {
  measure "$1" "$LAB" inside env ANSIBLE_PIPELINING=1 ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3 \
    "ANSIBLE_SSH_CONTROL_PATH_DIR=$work/$1-ssh" \
    "${@:3}" "$2/ansible-playbook" -f 20 -i "$work/inv/inventory.ini" "$WORKLOAD/converge.yml"
  assert_unchanged "$1" 20
}

assert_unchanged() {
  [[ $(grep -c 'ok=11 *changed=0 ' "$work/$1.out") == "$2" ]] ||
    { echo "$1 did not find $2 hosts converged" >&2; return 1; }
}

bench_floor() {
  light_hosts 1 20
  converge first
  for _ in $(seq "$ROUNDS"); do
    measure_plain_shell
    converge again
    assert_unchanged again 20
    one_module ping
    one_module setup
  done
  lab down
  compare "converge.yml on 20 hosts, against plain shell" again floor
  compare "a login and ping, against plain shell" ping floor
  compare "a login and all facts, against plain shell" setup floor
  processor_use floor again ping setup
}

bench_play() (
  local ansible
  ansible=$(python_folder ansible-core~=2.18.0 mitogen)
  # Every host's systemd uses inotify instances, and all of them count against one limit on this machine.
  (($(</proc/sys/fs/inotify/max_user_instances) >= 1024)) ||
    { echo "200 hosts need: sysctl fs.inotify.max_user_instances=1024" >&2; exit 1; }

  light_hosts 1 20
  converge first-20
  for _ in $(seq "$ROUNDS"); do
    converge on-20
    assert_unchanged on-20 20
  done
  # Ansible and Mitogen are measured only once, since each run is slow.
  by_ansible ansible "$ansible"
  by_ansible mitogen "$ansible" ANSIBLE_STRATEGY=mitogen_linear \
    "ANSIBLE_STRATEGY_PLUGINS=$(echo "$ansible"/../lib/*/site-packages/ansible_mitogen/plugins/strategy)"
  light_hosts 21 200
  converge first-200
  for _ in $(seq "$ROUNDS"); do
    converge on-200
    assert_unchanged on-200 200
  done
  lab down
  compare "converge.yml on 20 hosts, against ansible-playbook" on-20 ansible
  compare "against ansible-playbook with Mitogen" on-20 mitogen
  compare "on 200 hosts, against 20" on-200 on-20
  echo "peak memory of muster play: $(peak_mb on-20) MB on 20 hosts, $(peak_mb first-200 on-200) MB on 200"
)
