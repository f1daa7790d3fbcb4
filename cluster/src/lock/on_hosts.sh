# shellcheck shell=sh
# With TAKE, takes or renews the lock for HOLDER, or prints who holds it. Without, releases it. The
# lock is a symbolic link, because creating one is atomic. Its target is the format's version, the
# process id of the holder's shell, that shell's start time, and the holder's name.
start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d' ' -f20; }
if held=$(readlink "$LOCK"); then
  # shellcheck disable=SC2086 # split into words on purpose
  set -- $held
  age=$(($(date +%s) - $(stat -c %Y "$LOCK")))
  if [ "${held#* * * }" = "$HOLDER" ] || [ "$(start_time "$2")" != "$3" ] || [ "$age" -gt "$EXPIRES_AFTER" ]; then
    rm -f "$LOCK"
  fi
fi
[ -z "$TAKE" ] || ln -s "1 $$ $(start_time $$) $HOLDER" "$LOCK" 2>/dev/null ||
  { field holder; readlink "$LOCK" | cut -d' ' -f4-; }
