# shellcheck shell=sh disable=SC2016,SC2154
# Makes the key KEY for OWNER. The arguments are for ssh-keygen.
need ssh-keygen
[ -n "$HAS_COMMENT" ] || COMMENT="ansible-generated on $(uname -n)"
[ -d "${KEY%/*}" ] || { mkdir -m 700 "${KEY%/*}" && chown "$OWNER" "${KEY%/*}"; } || exit
# The user can write to their own folder, so the key is made where they cannot.
work=$(work_folder) || exit
trap 'rm -rf "$work"' EXIT
if [ -z "$PASSPHRASE" ]; then
  ssh-keygen -q -N '' -C "$COMMENT" -f "$work/key" "$@" || exit
else
  # Without a terminal, ssh-keygen reads the passphrase from stdin, which keeps it off the command
  # line.
  printf '%s\n%s\n' "$PASSPHRASE" "$PASSPHRASE" |
    DISPLAY='' setsid -w ssh-keygen -q -C "$COMMENT" -f "$work/key" "$@" >/dev/null || exit
fi
chown "$OWNER" "$work/key" "$work/key.pub" && mv -fT "$work/key.pub" "$KEY.pub" && mv -fT "$work/key" "$KEY"
