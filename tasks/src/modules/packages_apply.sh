# shellcheck shell=sh
# A package manager that is stopped halfway needs repair by hand, so this script keeps running if
# the controller is lost.
trap '' HUP TERM PIPE
install_with_apt() {
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
  # A fresh machine often runs apt by itself, and `update` does not wait for its lock.
  tries=0
  until updated=$(apt-get -qq ${LENIENT:+-o Acquire::Retries=0 -o Acquire::http::Timeout=8} update 2>&1 3>&-); do
    case $updated in *'Could not get lock'*) ;; *) break ;; esac
    [ $((tries += 1)) -lt 500 ] || break
    sleep 0.3
    await_lock
  done
  echo "$updated"
  unknown=
  [ -z "$LENIENT" ] || for package; do
    shift
    if apt-cache show "$package" 2>/dev/null | grep -q ^Filename:; then
      set -- "$@" "$package"
    else
      unknown="$unknown $package"
    fi
  done
  await_lock
  # A run that was killed by other means may have left dpkg halfway.
  [ -z "$(ls /var/lib/dpkg/updates)" ] || dpkg --configure -a --force-confold 3>&-
  [ $# = 0 ] || apt-get -qq -y -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold \
    --no-install-recommends --no-remove install "$@" 3>&- || return
  [ -z "$unknown" ] || { echo "$NO_SOURCE$unknown" && false; }
}
NO_SOURCE='no source of apt has'
if [ "$MANAGER" = apt-get ]; then
  output=$(install_with_apt "$@" 2>&1 </dev/null)
else
  output=$("$MANAGER" -y -q ${LENIENT:+--setopt=strict=0 --setopt=timeout=8 --setopt=retries=1} \
    install "$@" 2>&1 </dev/null 3>&-)
fi && exit 0
case $output in *"$NO_SOURCE"*) fail "$NO_SOURCE${output##*"$NO_SOURCE"}" ;; esac
fail "$output
$MANAGER could not install $*"
