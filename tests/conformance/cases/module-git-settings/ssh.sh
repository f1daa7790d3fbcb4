# Notes its options, and runs git's command on this machine.
echo "$1 $2 $3 $4" >"$NOTES"
for command; do :; done
exec sh -c "$command"
