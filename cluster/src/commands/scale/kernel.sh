# shellcheck shell=sh
# Prints which of the modules in "$@" the running kernel neither has nor can load.
# The module lists are read as text, because modprobe may not be installed yet.
folder=/lib/modules/$(uname -r)
field missing
if [ ! -e "$folder/modules.dep" ]; then
  # There is no module list in a container, or for a kernel that has everything built in.
  if systemd-detect-virt -qc || ! grep -qs . /proc/modules; then exit 0; fi
fi
for module; do
  [ ! -d "/sys/module/$module" ] || continue
  # A module's name has _ where its file may have -.
  file="/$(echo "$module" | sed 's/[-_]/[-_]/g')\.ko"
  grep -qs "$file" "$folder/modules.builtin" && continue
  # Hardened images disable a module by giving modprobe a command that does not load it.
  if ! grep -qs "^[^:]*$file" "$folder/modules.dep" ||
    modprobe -n -v "$module" 2>/dev/null | grep -qE '^install [^ ]*(true|false) *$'; then
    echo "$module"
  fi
done
