# shellcheck shell=bash
# Running the same playbooks under Ansible and under muster (the two "sides"), on identical hosts.
# Source it after measure.sh. If RESULTS names a folder, each side's results are kept there, and SIDES=muster then
# runs only muster and compares it with Ansible's results from an earlier run.
# shellcheck disable=SC2154

SNAPSHOT_PATHS='etc opt usr/local usr/libexec/kubernetes home root var/www'
SNAPSHOT_PATHS+=' var/lib/kubelet/config.yaml var/lib/kubelet/kubeadm-flags.env'

# play STEP ARGUMENT...: runs a playbook from $project with the tool that $side names, and saves its output.
play() {
  local program=("$muster" play) name=$side-$1
  [[ $side == muster ]] || program=("$ansible/ansible-playbook")
  say "$side: $1"
  measure "$name" "$LAB" inside env -C "$project" "PATH=$ansible:$PATH" LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=1 \
    "ANSIBLE_CACHE_PLUGIN_CONNECTION=$work/$side-facts" "ANSIBLE_SSH_CONTROL_PATH_DIR=$work/ssh" \
    "XDG_STATE_HOME=$work/state" "${program[@]}" -i "$work/inv/inventory.ini" "${@:2}"
  grep ' unreachable=' "$work/$name.out"
  cp "$work/$name.out" "$results/$side/$1.log"
}

# snapshot STEP HOST...
snapshot() {
  local host
  for host in "${@:2}"; do
    lab on "$host" "tar -C / --ignore-failed-read -cf - $SNAPSHOT_PATHS 2>/dev/null" \
      >"$results/$side/$1-$host.tar" </dev/null || (($? == 1))
    echo "$host $(lab address "$host")" >>"$results/$side/addresses"
  done
}

# run_with_each_tool FUNCTION: calls the function once for Ansible and once for muster, each time with an empty lab.
run_with_each_tool() {
  muster=${MUSTER:-$(built muster build --release --bin muster)}
  use_temporary_lab "${MUSTER_LAB_NAME:-muster-twins}"
  results=${RESULTS:-$work/results}
  for side in ${SIDES:-ansible muster}; do
    rm -rf "${results:?}/$side"
    as_root rm -rf "$work/inv"
    mkdir -p "$results/$side"
    "$1"
    lab down
  done
}

assert_same_results() { python3 tests/kubespray/twins.py "$results/ansible" "$results/muster"; }
