# shellcheck shell=sh
field manager
for manager in apt-get dnf yum; do has "$manager" && echo "$manager" && break; done
field missing
for provided; do
  case $provided in
    /*) [ -e "$provided" ] ;;
    *) has "$provided" ;;
  esac || echo "$provided"
done
