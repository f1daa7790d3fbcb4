# shellcheck shell=sh
# Prints a user's home folder and the values of exported variables. The arguments are the user's
# name and the variables' names. All are plain words, so they are safe in eval.
printf '\036field home\n'
eval "printf %s ~$1"
shift
# Only exported variables are printed, because a program's environment lacks the shell's own.
[ $# = 0 ] || _m_exported=$(export -p)
for _m_name; do
  case $_m_exported in *"export $_m_name="*) eval "printf '\\036field variable %s\\n%s' $_m_name \"\$$_m_name\"" ;; esac
done
