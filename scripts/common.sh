# shellcheck shell=bash
# What the scripts share. Sourcing it installs whatever is missing and enters the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH

SUDO_KEPT_VARIABLES=MUSTER_LAB_DIR,MUSTER_LAB_NAME,MUSTER_FAULT_ROUNDS,MUSTER_FAULT_SEED,MUSTER_ANSIBLE,MUSTER_AWX
SUDO_KEPT_VARIABLES+=,MUSTER_SCREENSHOTS,MUSTER_UNDER_TEST,MUSTER_STATIC,LAB_FAMILY,LAB_KUBE,CI

# as_root COMMAND...: the scripts run only the lab as root, so that the user still owns the build's files.
as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env="$SUDO_KEPT_VARIABLES" env "PATH=$PATH" "$@"; fi
}

# LAB may name any other program that has the lab's commands.
LAB=${LAB:-$PWD/tests/lab/lab}
lab() { as_root "$LAB" "$@"; }

# python_folder REQUIREMENT...: prints the bin folder of a cached Python environment that has those packages.
python_folder() {
  local folder
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/muster-python/$(cksum <<<"$*" | cut -d' ' -f1)
  if [[ ! -e $folder/complete ]]; then
    python3 -c 'import ensurepip' 2>/dev/null ||
      { as_root apt-get update -qq; as_root apt-get install -y -qq python3-venv; } >&2
    python3 -m venv "$folder" >&2 &&
      "$folder/bin/pip" install -q --no-compile "$@" >&2 &&
      touch "$folder/complete" || return
  fi
  echo "$folder/bin"
}

# Prints the bin folder of Ansible with its collections, as kubespray requires it.
full_ansible() { python_folder ansible==11.13.0 netaddr jmespath passlib; }

# built NAME CARGO_ARGUMENT...: builds, and prints the path of the program of that name.
built() {
  cargo "${@:2}" --locked --message-format json-render-diagnostics |
    sed -n '/"name":"'"$1"'"/s/.*"executable":"\([^"]*\)".*/\1/p'
}

# use_temporary_lab NAME: selects that lab instance and makes a folder, $work. Both are removed when the script ends.
use_temporary_lab() {
  export MUSTER_LAB_NAME=$1
  work=$(mktemp -d)
  trap 'lab down; as_root rm -rf "$work"' EXIT
  lab down
}

say() { printf '\n== %s\n' "$*"; }
