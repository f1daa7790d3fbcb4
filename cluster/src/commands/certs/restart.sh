# shellcheck shell=sh
# Restarts the components that the arguments name. The control plane's are only stopped here, and
# the kubelet starts them again.
processes() {
  for component; do
    [ "$component" = kubelet ] ||
      grep -lx "$(printf %.15s "$component")" /proc/[0-9]*/comm 2>/dev/null | cut -d/ -f3
  done
}
old=$(processes "$@")
are_alive() { for process in $old; do [ ! -e "/proc/$process/exe" ] || return 0; done; return 1; }
# shellcheck disable=SC2086 # a list
if [ -n "$old" ]; then
  kill $old 2>/dev/null
  waited=0
  while are_alive && [ $((waited += 1)) -lt 50 ]; do sleep 0.1; done
  ! are_alive || kill -KILL $old 2>/dev/null
fi
case " $* " in *" kubelet "*) systemctl restart kubelet ;; esac
