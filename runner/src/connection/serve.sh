# shellcheck shell=sh
# The host's side of the protocol. A request is three lines: a random mark, then the script and
# its input, both escaped for `printf %b`. Nothing touches the disk or a command line.
run() (
  script=$(printf %b "$script")
  unset mark input
  eval "unset script; $script"
)
feed() { printf %b "$input" | run; }
reply() {
  printf '%s<' "$mark"
  printf '%s<' "$mark" >&2
  "$1" 3<&-
  printf '%s>%03d' "$mark" $?
  printf '%s>' "$mark" >&2
}
exec 3<&0
while IFS= read -r mark && IFS= read -r script && IFS= read -r input; do
  # No escaped input looks like this: the rest of the channel is the script's input.
  if [ "$input" = '\stream' ]; then reply run; exit; fi
  # The controller answers each reply with a line. If its input ends instead, it has gone away or
  # given up, and the command, which would outlive its pipes, is ended.
  { read -r _ || kill 0; } <&3 &
  reply feed
  wait
done
