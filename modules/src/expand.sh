# shellcheck shell=sh
# The arguments are a user's name and the names of variables. All are plain words.
printf '\036field home\n'
eval "printf %s ~$1"
shift
# The shell has variables of its own, which a program's environment does not.
[ $# = 0 ] || _m_exported=$(export -p)
for _m_name; do
  case $_m_exported in *"export $_m_name="*) eval "printf '\\036field variable %s\\n%s' $_m_name \"\$$_m_name\"" ;; esac
done
