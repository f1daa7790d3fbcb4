# shellcheck shell=sh disable=SC2154
# Where apt is configured to find its one-line sources, and the files that are there.
need apt-config
eval "$(apt-config shell list Dir::Etc::sourcelist/f folder Dir::Etc::sourceparts/d)"
field folder; printf '%s\n' "${folder%/}"
field files
for file in "$list" "${folder%/}"/*.list; do
  [ ! -f "$file" ] || printf '%s\n' "$file"
done
