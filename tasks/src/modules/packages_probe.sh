# shellcheck shell=sh
field manager
for manager in apt-get dnf yum; do has "$manager" && echo "$manager" && break; done
field missing
for sign; do
  case $sign in
    /*) [ -e "$sign" ] ;;
    *) has "$sign" ;;
  esac || echo "$sign"
done
