# shellcheck shell=sh
# Runs the command in "$@" apart from this shell, and waits for it. If muster is stopped, kubeadm
# still finishes or rolls back: half way, it may have moved a manifest away.
mkdir -p "$FOLDER" || exit
exec 9>"$FOLDER/kubeadm.lock"
flock 9 || exit
: >"$FOLDER/kubeadm-unfinished"
rm -f "$FOLDER/kubeadm-status"
(umask 077 && : >"$LOG") || exit
# The command inherits the lock, so the lock is free once it has ended.
# shellcheck disable=SC2016 # the inner shell expands them
(PATH=$BIN_DIR:$PATH setsid sh -c '"$@"; echo $? >"$0"' "$FOLDER/kubeadm-status" "$@" </dev/null >>"$LOG" 2>&1 &)
exec 9>&-
flock "$FOLDER/kubeadm.lock" true
[ "$(cat "$FOLDER/kubeadm-status")" = 0 ] ||
  fail "kubeadm failed, and $LOG ends with:
$(grep -v '^To see the stack trace' "$LOG" | tail -n 8)"
