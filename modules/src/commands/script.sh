# shellcheck shell=sh
# The arguments are the script's name, its size, its interpreter, and the rest of its line, which a shell reads.
# The home folder comes first, because /tmp is often mounted noexec.
_m_work=$(mktemp -d "$HOME/.muster-XXXXXX" 2>/dev/null || mktemp -d) || exit
trap 'rm -rf "$_m_work"' EXIT
trap 'exit 143' HUP TERM PIPE
_m_file=$_m_work/$1
cat >"$_m_file" && [ "$(wc -c <"$_m_file")" -eq "$2" ] && chmod 700 "$_m_file" || exit
/bin/sh -c "$3 \"\$0\" $4" "$_m_file" </dev/null
