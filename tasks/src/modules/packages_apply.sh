# shellcheck shell=sh
# A package manager that is stopped halfway needs repair by hand, so it outlives a lost controller.
trap '' HUP TERM PIPE
install_packages() {
  [ "$MANAGER" = apt-get ] || { "$MANAGER" -y -q install "$@"; return; }
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
  # A fresh machine often runs apt by itself, and `update` does not wait for its lock.
  tries=0
  until updated=$(apt-get -qq update 2>&1); do
    case $updated in *'Could not get lock'*) ;; *) break ;; esac
    [ $((tries += 1)) -lt 100 ] || break
    sleep 3
  done
  echo "$updated"
  apt-get -qq -y -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold \
    --no-install-recommends --no-remove install "$@"
}
said=$(install_packages "$@" 2>&1 </dev/null) || fail "$said
$MANAGER could not install $*"
