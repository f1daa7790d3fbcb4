# shellcheck shell=sh
# The first of the programs "$@" that the host has, and the file that it links to.
for name; do
  has "$name" || continue
  field program; echo "$name"
  field file; readlink -f "$(command -v "$name")"
  exit
done
fail "the host has no $1"
