# shellcheck shell=sh
# Prints the file "$1", or a word that says why it cannot be read.
if [ -f "$1" ] && [ -r "$1" ]; then field content; exec cat "$1"; fi
field problem
if [ -e "$1" ]; then
  if [ ! -r "$1" ]; then echo denied; elif [ -d "$1" ]; then echo folder; else echo special; fi
  exit 0
fi
nearest=$(dirname -- "$1")
until [ -e "$nearest" ] || [ "$nearest" = . ]; do nearest=$(dirname -- "$nearest"); done
if [ ! -d "$nearest" ]; then echo special; elif [ -x "$nearest" ]; then echo missing; else echo denied; fi
