# shellcheck shell=sh
# Takes or renews the lock for HOLDER, or tells who has it. A link is made in one step, and its text is
# the format's number, the holder's shell, that shell's start, and the holder.
start_of() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d' ' -f20; }
if held=$(readlink "$LOCK"); then
  # shellcheck disable=SC2086 # its words
  set -- $held
  age=$(($(date +%s) - $(stat -c %Y "$LOCK")))
  if [ "${held#* * * }" = "$HOLDER" ] || [ "$(start_of "$2")" != "$3" ] || [ "$age" -gt "$LAPSES_AFTER" ]; then rm -f "$LOCK"; fi
fi
[ -z "$TAKE" ] || ln -s "1 $$ $(start_of $$) $HOLDER" "$LOCK" 2>/dev/null || { field holder; readlink "$LOCK" | cut -d' ' -f4-; }
