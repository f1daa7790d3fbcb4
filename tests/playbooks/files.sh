# shellcheck shell=sh
# Prints the state that files.yml leaves, under the root "$1".
cd "$1/tmp/work" || exit
find . -printf '%p %y %m %U:%G %n %l\n' | sort
find . -type f -exec sha1sum {} + | sort
stat -c %y dated
find "$1/tmp" "$1/var/tmp" -maxdepth 1 \( -name '*muster*' -o -name '*.probe' \) 2>/dev/null
true
