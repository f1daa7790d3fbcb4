# shellcheck shell=sh disable=SC2154
# Prints the record "$2" of the database "$1". With BY_NAME, digits are a name. With LOCAL, only the
# file counts.
field line
# getent takes digits for an ID, and a leading dash for an option. Alpine's takes `--` for a key,
# and stops there.
case $2 in
  -*) LOCAL=yes ;;
  *[!0-9]*) ;;
  *) [ -z "$BY_NAME" ] || LOCAL=yes ;;
esac
if [ -z "$LOCAL" ] && has getent; then
  getent "$1" "$2"
  # Exit code 1 means that this getent has no such database.
  [ $? = 1 ] || exit 0
fi
if [ -r "/etc/$1" ]; then
  KEY=$2 BY_NAME=$BY_NAME awk -F: '$1 "" == ENVIRON["KEY"] || !ENVIRON["BY_NAME"] && $3 == ENVIRON["KEY"]' "/etc/$1"
fi
