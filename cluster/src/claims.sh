# shellcheck shell=sh
# Stops what an earlier run left running here, and deletes the temporary files in "$@".
# In /proc/N/stat, after the name, the third word is the process group and the twentieth is the
# start time.
group_and_start() { sed 's/.*) //' "/proc/$1/stat" | cut -d' ' -f3,20; }
own=$(group_and_start $$)
if [ -s "$CLAIM" ] && read -r _ shell group start <"$CLAIM" &&
  [ "$(group_and_start "$shell")" = "$group $start" ] && [ "$group" != "${own% *}" ] && [ "$group" -gt 1 ]; then
  kill -s TERM -- "-$group"
  waited=0
  while kill -s 0 -- "-$group" && [ $((waited += 1)) -lt 100 ]; do sleep 0.1; done
fi 2>/dev/null
rm -rf "$@"
# The first word of the claim file is its format's version.
if [ -n "$TAKE" ]; then echo "1 $$ $own" >"$CLAIM"; else rm -f "$CLAIM"; fi
