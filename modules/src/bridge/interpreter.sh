# shellcheck shell=sh disable=SC2154
# Prepends to "$@" the first program in _m_candidates (one on each line) that the host has.
while [ -n "$_m_candidates" ]; do
  _m_first=${_m_candidates%%"$_m_newline"*}
  if command -v "$_m_first" >/dev/null 2>&1; then
    set -- "$_m_first" "$@"
    break
  fi
  [ "$_m_first" != "$_m_candidates" ] || { printf '%s\n' "$_m_advice" >&2; exit 127; }
  _m_candidates=${_m_candidates#*"$_m_newline"}
done
