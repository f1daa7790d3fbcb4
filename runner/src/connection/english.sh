# shellcheck shell=sh
# Has sudo, su and PAM speak English, so that their refusals can be told apart. serve.sh puts LANGUAGE back.
case ${LANGUAGE:-${LC_ALL:-${LC_MESSAGES:-$LANG}}} in
  '' | C | C.* | POSIX | en*) ;;
  *) export LANGUAGE="C:muster${LANGUAGE+:$LANGUAGE}" ;;
esac
