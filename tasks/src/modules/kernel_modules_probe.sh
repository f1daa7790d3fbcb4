# shellcheck shell=sh
field loadable
# A kernel without module support, and a container, have what they have.
[ -e /proc/modules ] || exit 0
for module; do
  [ -d "/sys/module/$module" ] || [ -z "$(modprobe -n -v "$module")" ] || echo "$module"
done
