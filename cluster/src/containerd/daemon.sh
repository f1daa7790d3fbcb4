# shellcheck shell=sh
# Questions about the containerd that is running.
daemon=$(systemctl show --value -p MainPID containerd)

# daemon_flag PATTERN: the value of its flag of that name, as `--name value` or `--name=value`.
daemon_flag() { tr '\0' '\n' <"/proc/$daemon/cmdline" | sed -En "/^--?($1)\$/ { n; p; }; s/^--?($1)=//p" | tail -n 1; }

# What its files say now, with their imports and its defaults.
dump_config() {
  file=$(daemon_flag 'c|config')
  # For a file in an older format, the dump of early 2.0 releases has their defaults in place of its plugins' settings.
  if "/proc/$daemon/exe" --version | grep -q ' v\{0,1\}2\.0\.'; then action=migrate; else action=dump; fi
  "/proc/$daemon/exe" ${file:+--config "$file"} config $action
}
