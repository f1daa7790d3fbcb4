# shellcheck shell=bash
# Running a checkout of kubespray, unmodified, in the lab. Source it after common.sh and measure.sh.
# shellcheck disable=SC2154

# use_kubespray CHECKOUT
use_kubespray() {
  [[ -f ${1:-}/scale.yml ]] || { echo "give the path of a checkout of kubespray v2.31.0" >&2; exit 2; }
  kubespray=$(realpath "$1")
  ansible=$(full_ansible)
  export LAB_FAMILY=ansible
}

list_hosts() { lab inventory "$work/inv" kubespray; }

# Sets PLAY to the command that runs one of kubespray's playbooks. Callers append the playbook's name and options.
use_playbooks() {
  IN_KUBESPRAY=("$LAB" inside env -C "$kubespray" "PATH=$ansible:$PATH" LC_ALL=C.UTF-8 "XDG_STATE_HOME=$work/state"
    "ANSIBLE_CACHE_PLUGIN_CONNECTION=$work/facts" "ANSIBLE_SSH_CONTROL_PATH_DIR=$work/ssh")
  PLAY_OPTIONS=(-i "$work/inv/inventory.ini" -e "@$work/inv/kubespray-only.yml")
  PLAY=("${IN_KUBESPRAY[@]}" ansible-playbook "${PLAY_OPTIONS[@]}")
}

# Has kubespray build a cluster of one control-plane host, cp1, and one worker, w1.
build_with_kubespray() {
  say "kubespray builds a cluster; this takes some minutes"
  lab up cp1 w1
  lab serve
  list_hosts
  use_playbooks
  measure cluster.yml "${PLAY[@]}" cluster.yml
}

run_muster() { lab inside "$muster" "$@" -i "$work/inv/inventory.ini" </dev/null; }
