# shellcheck shell=sh
# Functions that query the running containerd.
daemon=$(systemctl show --value -p MainPID containerd)

# daemon_flag PATTERN: prints the value of the daemon's flag whose name matches, given as
# `--name value` or `--name=value`.
daemon_flag() {
  tr '\0' '\n' <"/proc/$daemon/cmdline" | sed -En "/^--?($1)\$/ { n; p; }; s/^--?($1)=//p" | tail -n 1
}

# Prints the configuration that the daemon's files hold now, with their imports and its defaults.
dump_config() {
  file=$(daemon_flag 'c|config')
  # Early 2.0 releases dump their defaults in place of the plugin settings of a file in an older
  # format, so 2.0 is asked to migrate the file.
  if "/proc/$daemon/exe" --version | grep -q ' v\{0,1\}2\.0\.'; then action=migrate; else action=dump; fi
  "/proc/$daemon/exe" ${file:+--config "$file"} config $action
}
