# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# The host's side of the protocol. A request is one line of shell: it sets a random mark, the
# script and its input, and calls one of the last four functions. Nothing touches the disk or a
# command line.
_m_newline='
'
_m_run() (
  _m_input=
  eval "_m_script=; $_m_script"
)
_m_feed() {
  if [ -z "$_m_input" ]; then _m_run </dev/null; else printf %b "$_m_input" | _m_run; fi
}
_m_reply() {
  printf '%s<' "$_m_mark"
  printf '%s<' "$_m_mark" >&2
  "$1" 3<&-
  printf '%s>%03d' "$_m_mark" $?
  printf '%s>' "$_m_mark" >&2
}
_m_end_children() {
  for _m_stat in /proc/[0-9]*/stat; do
    read -r _m_line <"$_m_stat" || continue
    _m_pid=${_m_line%% *} _m_line=${_m_line##*) ? }
    if [ "${_m_line%% *}" = "$1" ] && [ "$_m_pid" != "$_m_self" ]; then
      set -- "$@" "$_m_pid"
      kill -STOP "$_m_pid"
    fi
  done
  shift
  for _m_pid; do (_m_end_children "$_m_pid"); kill -"$_m_signal" "$_m_pid"; kill -CONT "$_m_pid"; done
}
# Signals the orphans of this process group that are no older than the watcher. _m_own_stat holds
# the watcher's line of /proc/self/stat.
# shellcheck disable=SC2086 # the words are numbers
_m_end_orphans() {
  set -- ${_m_own_stat##*) }
  _m_group=$3 _m_since=${20}
  for _m_stat in /proc/[0-9]*/stat; do
    read -r _m_line <"$_m_stat" || continue
    set -- ${_m_line##*) }
    _m_pid=${_m_line%% *}
    # The watcher is an orphan too, once the shell has ended.
    if [ "$2 $3" = "1 $_m_group" ] && [ "${20}" -ge "$_m_since" ] &&
      [ "$_m_pid" != $$ ] && [ "$_m_pid" != "$_m_self" ]; then
      (_m_end_children "$_m_pid")
      kill -"$_m_signal" "$_m_pid"
    fi
  done
}
# Kills a command that the controller has abandoned, since it would outlive its pipes. The
# controller answers each reply with a line; if the input ends instead, it has gone away or given
# up. What an earlier task left running is in the same process group, and must not be killed.
_m_watch() {
  read -r _ && return
  trap '' TERM HUP
  exec >/dev/null
  read -r _m_own_stat </proc/self/stat
  _m_self=${_m_own_stat%% *}
  for _m_signal in TERM KILL; do
    if [ -n "$_m_shared" ]; then _m_end_orphans; _m_end_children $$; else kill -"$_m_signal" 0; fi
    [ -z "$_m_must_finish" ] && [ "$_m_signal" = TERM ] || return 0
    sleep 5
  done
}
# The files that decide the groups, limits and environment that a new shell of this user would get.
_m_login_files() {
  stat -Lc '%n %i %s %z' /etc/environment /etc/default/locale /etc/locale.conf /etc/login.defs /etc/nsswitch.conf \
    /etc/pam.d/su* /etc/pam.d/doas /etc/pam.d/*-session* /etc/pam.d/system-auth /etc/security/*.conf \
    /etc/security/limits.d/* /etc/sudoers /etc/sudoers.d /etc/sudoers.d/* /etc/doas.conf /etc/profile /etc/profile.d/* \
    /etc/bash.bashrc /etc/bashrc /etc/zshenv /etc/zsh/* ~/.profile ~/.bash_profile ~/.bash_login ~/.bashrc ~/.zshenv \
    ~/.zprofile ~/.cshrc ~/.config/fish/config.fish ~/.ssh/environment ~/.pam_environment /etc/passwd /etc/group
}
# Whether accounts come from those files alone, and not from a directory such as LDAP.
_m_has_only_files() {
  [ ! -d /etc/userdb ] && [ ! -d /run/userdb ] || return
  while read -r _m_line; do
    case $_m_line in
      passwd:*files | group:*files | *:*files\ systemd | *:*files\ \[SUCCESS=merge\]\ systemd)
        # shellcheck disable=SC2086 # the second word is wanted
        set -- $_m_line
        [ "$2" = files ] || return
        ;;
      passwd:* | group:* | initgroups:*) return 1 ;;
    esac
  done </etc/nsswitch.conf
}
# Runs before a request. If a new shell would differ from this one, it answers "old" and runs
# nothing more.
_m_check() {
  _m_files=$(_m_login_files 2>/dev/null </dev/null 3<&-)
  if [ "$_m_files" = "${_m_files_before-}" ] && [ -n "$_m_is_local" ]; then return; fi
  _m_files_before=$_m_files _m_is_local=
  if [ -n "$_m_files" ] && (set -f; _m_has_only_files) 2>/dev/null; then _m_is_local=yes; fi
  _m_user=${_m_user:-$(id -un 2>/dev/null)}
  # A change to another account does not affect this one, so /etc/passwd and /etc/group count only
  # by what they say about this account.
  _m_login=$({ id "$_m_user"; grep -h "^$_m_user:" /etc/passwd; } 2>/dev/null </dev/null 3<&-)${_m_files%/etc/passwd *}
  [ "${_m_first_login=$_m_login}" != "$_m_login" ] || return 0
  printf '%s<%s>old' "$_m_mark" "$_m_mark"
  printf '%s<%s>' "$_m_mark" "$_m_mark" >&2
  while read -r _; do :; done
  exit
}
_m_brief() { _m_reply _m_feed; }
_m_watched() {
  _m_watch <&3 2>/dev/null &
  _m_reply _m_feed
  wait
}
# The pipes close, and the last mark is printed, only if no child still holds them.
_m_foreign() {
  _m_shared=yes
  _m_watch <&3 2>/dev/null &
  { { (exec 2>&1 >&5 4>&- 5>&- && _m_reply _m_feed) | cat >&4 5>&-; } 5>&1 | cat; } 4>&2
  printf '%s!' "$_m_mark"
  wait
}
# The rest of the channel is the script's input.
_m_streamed() { _m_reply _m_run; exit; }
_m_shared=
_m_is_local=
# Undoes english.sh.
case ${LANGUAGE-} in
  C:muster) unset LANGUAGE ;;
  C:muster:*) LANGUAGE=${LANGUAGE#C:muster:} ;;
esac
exec 3<&0
while IFS= read -r _m_request; do eval "$_m_request"; done
