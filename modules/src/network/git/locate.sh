# shellcheck shell=sh disable=SC2154
# Prints where the checkout DEST keeps its repository, the absolute path of SEPARATE, and the ssh
# command that git would run.
field ssh; printf '%s %s' "${GIT_SSH-${GIT_SSH_COMMAND-ssh}}" "$GIT_SSH_OPTS"
if [ -n "$SEPARATE" ]; then
  field separate
  if [ -d "$SEPARATE" ]; then
    (cd -P "$SEPARATE" && pwd)
  else
    case $SEPARATE in /*) echo "$SEPARATE" ;; *) echo "$PWD/$SEPARATE" ;; esac
  fi
fi
[ -n "$DEST" ] && [ -d "$DEST" ] || exit 0
cd -P "$DEST" || exit
repository=.git
[ -z "$BARE" ] || repository=.
if [ -f "$repository" ]; then
  repository=$(sed -n 's/^gitdir: //p' "$repository")
  [ -d "$repository" ] ||
    fail "Current repo does not have a valid reference to a separate Git dir or it refers to the invalid path"
fi
[ ! -e "$repository/config" ] || { field repository; cd -P "$repository" && pwd; }
