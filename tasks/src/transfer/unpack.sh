# shellcheck shell=sh
set -e
mkdir "$FILE.tree"
tar -C "$FILE.tree" --no-same-owner --no-same-permissions -xzf "$FILE"
rm "$FILE"
mkdir "$FILE"
# Only regular executable files are taken, whatever folder the archive keeps them in.
find "$FILE.tree" -type f -perm -100 -exec mv -t "$FILE" {} +
rm -rf "$FILE.tree"
field binaries
ls "$FILE"
