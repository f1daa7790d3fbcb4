# shellcheck shell=sh
# Makes sudo, su and PAM print English, so that their error messages can be recognized. serve.sh
# restores LANGUAGE.
case ${LANGUAGE:-${LC_ALL:-${LC_MESSAGES:-$LANG}}} in
  '' | C | C.* | POSIX | en*) ;;
  *) export LANGUAGE="C:muster${LANGUAGE+:$LANGUAGE}" ;;
esac
