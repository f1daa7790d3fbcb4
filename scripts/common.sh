# shellcheck shell=bash
# What the scripts share. Sourcing it installs whatever is missing and enters the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH

# Only the lab runs as root, so that the build stays the user's.
as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env=MUSTER_LAB_DIR,MUSTER_LAB_NAME,CI env "PATH=$PATH" "$@"; fi
}

lab() { as_root tests/lab/lab "$@"; }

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
