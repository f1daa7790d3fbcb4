# shellcheck shell=sh
# A second request fails while the first is under way, as it is while the kubelet stops its pods.
systemctl reboot || [ "$(systemctl is-system-running)" = stopping ] ||
  busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager \
    PreparingForShutdown | grep -q true
