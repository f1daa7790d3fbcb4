# shellcheck shell=sh
# Ends what an earlier run left running here, and clears what it left half made.
# In /proc/N/stat, after the name, the third word is the process group and the twentieth its start.
identity() { sed 's/.*) //' "/proc/$1/stat" | cut -d' ' -f3,20; }
own=$(identity $$)
if [ -s "$CLAIM" ] && read -r _ shell group start <"$CLAIM" &&
  [ "$(identity "$shell")" = "$group $start" ] && [ "$group" != "${own% *}" ] && [ "$group" -gt 1 ]; then
  kill -s TERM -- "-$group"
  waited=0
  while kill -s 0 -- "-$group" && [ $((waited += 1)) -lt 100 ]; do sleep 0.1; done
fi 2>/dev/null
rm -rf "$@"
# Its first word is the number of its format.
if [ -n "$TAKE" ]; then echo "1 $$ $own" >"$CLAIM"; else rm -f "$CLAIM"; fi
