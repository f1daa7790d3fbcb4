# shellcheck shell=sh
# Prints the SHA-1 of the file "$1". With WITH_MD5 it adds the MD5, unless the SHA-1 is KNOWN.
inspect "$1" >/dev/null
sum=$(sum_of sha1 "$1") || exit
field sha1; echo "$sum"
[ -z "$WITH_MD5" ] || [ "${sum%% *}" = "$KNOWN" ] || { field md5; md5sum <"$1"; }
true
