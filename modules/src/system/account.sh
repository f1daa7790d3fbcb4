# shellcheck shell=sh disable=SC2154
# Prints the record "$2" of the database "$1". With BY_NAME, digits are a name. With LOCAL, only the file counts.
field line
# getent takes digits for an ID.
case $2 in *[!0-9]*) ;; *) [ -z "$BY_NAME" ] || LOCAL=yes ;; esac
if [ -z "$LOCAL" ] && has getent; then
  getent "$1" -- "$2" || :
elif [ -r "/etc/$1" ]; then
  KEY=$2 BY_NAME=$BY_NAME awk -F: '$1 "" == ENVIRON["KEY"] || !ENVIRON["BY_NAME"] && $3 == ENVIRON["KEY"]' "/etc/$1"
fi
