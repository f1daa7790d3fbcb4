# shellcheck shell=sh
field loadable
# Nothing can be loaded in a kernel without module support, or in a container.
[ -e /proc/modules ] || exit 0
for module; do
  [ -d "/sys/module/$module" ] || [ -z "$(modprobe -n -v "$module")" ] || echo "$module"
done
