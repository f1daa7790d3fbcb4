# shellcheck shell=sh
# Downloads the packages in "$@", and those that they need and this host lacks, into FOLDER. It
# installs nothing, and leaves the package manager's own lists alone.
rm -rf "$FOLDER" && mkdir "$FOLDER" && mkdir -p "$FOLDER/lists/partial" "$FOLDER/files/partial" || exit 1
mkdir -m 1777 "$FOLDER/tmp" && export TMPDIR="$FOLDER/tmp"
field unavailable
if has apt-get; then
  own="-o Dir::State::lists=$FOLDER/lists -o Dir::Cache=$FOLDER -o Dir::Cache::archives=$FOLDER/files"
  # shellcheck disable=SC2086 # the options are words
  apt() { DEBIAN_FRONTEND=noninteractive apt-get -qq $own -o Debug::NoLocking=true "$@" </dev/null; }
  output=$(apt update 2>&1) || fail "$output"
  case $output in *'Failed to fetch'*) fail "$output" ;; esac
  download() { apt -y --download-only --no-install-recommends --no-remove install "$1"; }
else
  manager=$(command -v dnf || command -v yum) || fail "it has neither apt nor dnf"
  download() {
    "$manager" -y -q --setopt=cachedir="$FOLDER/lists" --setopt=keepcache=1 --setopt=install_weak_deps=0 \
      install --downloadonly "$1" </dev/null
  }
fi
for package; do
  error=$(download "$package" 2>&1) || echo "$package: $(echo "$error" | tail -n 1)"
done
field files
find "$FOLDER" -type f \( -name '*.deb' -o -name '*.rpm' \) -exec sha256sum {} +
