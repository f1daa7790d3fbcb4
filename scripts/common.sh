# shellcheck shell=bash
# What the scripts share. Sourcing it installs whatever is missing and enters the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH

# Only the lab runs as root, so that the build stays the user's.
as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env=MUSTER_LAB_DIR,MUSTER_LAB_NAME,MUSTER_FAULT_ROUNDS,MUSTER_FAULT_SEED,MUSTER_ANSIBLE,MUSTER_AWX,MUSTER_SCREENSHOTS,MUSTER_UNDER_TEST,LAB_FAMILY,CI env "PATH=$PATH" "$@"; fi
}

# Any program with the lab's commands will do.
LAB=${LAB:-$PWD/tests/lab/lab}
lab() { as_root "$LAB" "$@"; }

# python_folder REQUIREMENT...: the bin folder of a cached Python environment that has them.
python_folder() {
  local folder
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/muster-python/$(cksum <<<"$*" | cut -d' ' -f1)
  if [[ ! -e $folder/complete ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || { as_root apt-get update -qq; as_root apt-get install -y -qq python3-venv; } >&2
    python3 -m venv "$folder" >&2 && "$folder/bin/pip" install -q --no-compile "$@" >&2 && touch "$folder/complete" || return
  fi
  echo "$folder/bin"
}

# The bin folder of Ansible with its collections, as kubespray has it.
full_ansible() { python_folder ansible==11.13.0 netaddr jmespath passlib; }

# built NAME CARGO_ARGUMENT...: builds, and prints the path of the program of that name.
built() {
  cargo "${@:2}" --locked --message-format json-render-diagnostics | sed -n '/"name":"'"$1"'"/s/.*"executable":"\([^"]*\)".*/\1/p'
}

# own_lab NAME: a lab instance and a folder, $work, that both go when the script ends.
own_lab() {
  export MUSTER_LAB_NAME=$1
  work=$(mktemp -d)
  trap 'lab down; as_root rm -rf "$work"' EXIT
  lab down
}

say() { printf '\n== %s\n' "$*"; }
