# shellcheck shell=sh
# On cgroup v1, systemd may move a container's process up into the devices cgroup of its pod. runc
# then lists no process for the container, and containerd, when it starts, deletes the container as
# leaked. This moves such processes back.
[ -d /sys/fs/cgroup/devices ] || exit 0
processes=$(grep -ls 'name=systemd:.*/cri-containerd-[0-9a-f]*\.scope$' /proc/[0-9]*/cgroup | cut -d/ -f3)
for process in $processes; do
  own=$(sed -n 's/^[0-9]*:name=systemd://p' "/proc/$process/cgroup")
  now=$(sed -n 's/^[0-9]*:devices://p' "/proc/$process/cgroup")
  [ -z "$own" ] || [ "$now" = "$own" ] || echo "$process" >"/sys/fs/cgroup/devices$own/cgroup.procs"
done 2>/dev/null
true
