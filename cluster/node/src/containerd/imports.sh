# shellcheck shell=sh
# Prints the files that a pattern matches, as containerd finds them: only a pattern with a star
# is a glob, and its star also matches a leading dot.
IFS=
pattern=$1
name=${pattern##*/}
# shellcheck disable=SC2086 # they are globs
case $name in
  \**) set -- $pattern ${pattern%/*}/.$name ;;
  *) case $pattern in *\**) set -- $pattern ;; *) set -- "$pattern" ;; esac ;;
esac
for file; do [ ! -f "$file" ] || { field "file $file" && cat "$file"; } || exit 1; done
