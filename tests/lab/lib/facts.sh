# shellcheck shell=bash
# Hosts with Python and the programs that Ansible asks for facts.

build_facts() {
  install_layer "$1" python3 ethtool libcap2-bin lsb-release pciutils tzdata cron openssh-client
  rm -f "$1"/upper/etc/systemd/system/timers.target.wants/*
}

# facts_create HOST
facts_create() {
  local layer
  layer=$BUILD/facts-$(fingerprint lib/{layers,facts}.sh)
  lock facts make_once "$layer" "the hosts for facts, once" build_facts
  echo "$layer/upper:$BUILD/base" >"$STATE/hosts/$1/lower"
}
