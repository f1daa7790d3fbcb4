# shellcheck shell=sh
# Prints why the host needs a reboot, or nothing.
field reason
for marker in /run/reboot-required /run/reboot-needed; do
  [ ! -e "$marker" ] || { echo "$marker exists"; exit 0; }
done
# Red Hat's tool exits with 1 if a reboot is needed, but also after an error.
if has needs-restarting && ! report=$(needs-restarting -r 2>&1); then
  case $report in *'Reboot is required'*) echo 'needs-restarting asks for it'; exit 0 ;; esac
fi
# A minimal system has nothing that writes a marker. A package keeps its files' modification times,
# so this goes by the time of the inode's change.
booted=$(sed -n 's/^btime //p' /proc/stat)
for kernel in /boot/vmlinu[xz]-*; do
  [ -f "$kernel" ] || continue
  [ "$(stat -c %Z "$kernel")" -le "$booted" ] || { echo "$kernel was installed after it booted"; exit 0; }
done
