# shellcheck shell=sh
# Of two files of one name, the one that is printed first hides the other.
for file in /etc/sysctl.d/*.conf /run/sysctl.d/*.conf /usr/local/lib/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf \
  /lib/sysctl.d/*.conf /etc/sysctl.conf; do
  if [ ! -e "$file" ] || [ -d "$file" ]; then continue; fi
  # shellcheck disable=SC3013 # every sh has it
  if [ "$file" -ef "$OWN" ]; then field "own $file"; fi
  field "file $file"; cat "$file"
done
