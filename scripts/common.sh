# shellcheck shell=bash
# What the scripts share. Sourcing it installs whatever is missing and enters the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH

SUDO_KEPT_VARIABLES=MUSTER_LAB_DIR,MUSTER_LAB_NAME,MUSTER_FAULT_ROUNDS,MUSTER_FAULT_SEED,MUSTER_ANSIBLE,MUSTER_AWX
SUDO_KEPT_VARIABLES+=,MUSTER_SCREENSHOTS,MUSTER_UNDER_TEST,MUSTER_STATIC,LAB_FAMILY,LAB_KUBE,CI
SUDO_KEPT_VARIABLES+=,MUSTER_ANSIBLE_RELEASES,MUSTER_TOFU

# as_root COMMAND...: the scripts run only the lab as root, so that the user still owns the build's files.
as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env="$SUDO_KEPT_VARIABLES" env "PATH=$PATH" "$@"; fi
}

# LAB may name any other program that has the lab's commands.
LAB=${LAB:-$PWD/tests/lab/lab}
lab() { as_root "$LAB" "$@"; }

# python_folder REQUIREMENT...: prints the bin folder of a cached Python environment that has those packages.
# BASE_PYTHON names the Python to make it with.
python_folder() {
  local folder python=${BASE_PYTHON:-python3}
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/muster-python/$(cksum <<<"$*" | cut -d' ' -f1)
  if [[ ! -e $folder/complete ]]; then
    "$python" -c 'import ensurepip' 2>/dev/null ||
      { as_root apt-get update -qq; as_root apt-get install -y -qq python3-venv; } >&2
    "$python" -m venv "$folder" >&2 &&
      "$folder/bin/pip" install -q --no-compile "$@" >&2 &&
      touch "$folder/complete" || return
  fi
  echo "$folder/bin"
}

# Prints a Python of 3.13 or later, which ansible-core needs since 2.22.
recent_python() {
  local python folder=${XDG_CACHE_HOME:-$HOME/.cache}/muster-python/3.13
  for python in python3 python3.{13,14} "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python3 \
    "$folder/bin/python3"; do
    if "$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 13))' 2>/dev/null; then
      command -v "$python"
      return
    fi
  done
  command -v micromamba >/dev/null ||
    { echo "install Python 3.13 or later, with its venv module, or micromamba" >&2; return 1; }
  micromamba create -q -y -p "$folder" -c conda-forge python=3.13 >&2 && echo "$folder/bin/python3"
}

# Prints the bin folder of each release of ansible-core that muster knows, oldest first, with colons between them.
ansible_releases() {
  local python version folders=()
  python=$(recent_python) || return
  for version in 2.18.19 2.19.15 2.20.10 2.21.6 2.22.1; do
    folders+=("$(BASE_PYTHON=$python python_folder "ansible-core==$version")") || return
  done
  (IFS=: && echo "${folders[*]}")
}

# Prints the bin folder of Ansible with its collections, as kubespray requires it.
full_ansible() { python_folder ansible==11.13.0 netaddr jmespath passlib boto3; }

# Prints the path of OpenTofu.
opentofu() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/muster-opentofu
  command -v tofu && return
  if [[ ! -x $folder/bin/tofu ]]; then
    command -v micromamba >/dev/null || { echo "install OpenTofu, or micromamba" >&2; return 1; }
    micromamba create -q -y -p "$folder" -c conda-forge opentofu=1.11 >&2 || return
  fi
  echo "$folder/bin/tofu"
}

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
