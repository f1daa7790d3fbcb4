# shellcheck shell=sh
# Finds the containers that have mounted one of the files in the arguments, or the folder that it is
# in. Such a container may have read the file only once. The containers of the pods in PODS are
# stopped, and the kubelet starts them again.
[ $# != 0 ] || exit 0
paths=$(for file; do
  for path in "$file" "$(readlink -f "$file")"; do printf '%s\n%s\n' "$path" "${path%/*}"; done
done)
# The fourth field of mountinfo is the source's path within its file system. That file system may be
# mounted anywhere or be a subvolume, so only the ends of the paths are compared.
has_mounted() {
  PATHS=$paths awk '
    function ends_with(text, end) {
      return length(text) >= length(end) && substr(text, length(text) - length(end) + 1) == end
    }
    BEGIN { count = split(ENVIRON["PATHS"], paths, "\n") }
    {
      source = $4
      sub(/\/\/deleted$/, "", source)
      gsub(/\\040/, " ", source)
      for (i = 1; i <= count; i++)
        if (ends_with(source, paths[i]) || (source ~ /.\// && ends_with(paths[i], source))) found = 1
    }
    END { exit !found }' "/proc/$1/mountinfo"
}
field readers
stopped=
processes=$(grep -ls kubepods /proc/[0-9]*/cgroup | cut -d/ -f3)
for process in $processes; do
  name=$(cat "/proc/$process/comm") || continue
  # etcd reads its files for each connection, and the rest of the control plane is restarted by
  # name.
  case $name in etcd | kube-apiserver | kube-controller | kube-scheduler) continue ;; esac
  # A container's first process is a child of the runtime's.
  parent=$(sed -n 's/^PPid:[[:space:]]*//p' "/proc/$process/status")
  grep -qsE '^(containerd-shim|conmon)' "/proc/$parent/comm" || continue
  has_mounted "$process" || continue
  pod=$(sed -n 's/.*kubepods.*[-/]pod\([0-9a-f_-]\{32,36\}\).*/\1/p' "/proc/$process/cgroup" | head -n 1 | tr _ -)
  [ -n "$pod" ] || continue
  echo "$pod $name"
  case " $PODS " in *" $pod "*) kill "$process" && stopped="$stopped $process" ;; esac
done 2>/dev/null
waited=0
for process in $stopped; do
  while [ -e "/proc/$process/exe" ] && [ $((waited += 1)) -lt 300 ]; do sleep 0.1; done
  [ ! -e "/proc/$process/exe" ] || kill -KILL "$process"
done
