# shellcheck shell=sh
# shellcheck disable=SC2016,SC2089,SC2090 # git's shell expands the files' names
# Takes URL REF KEY KNOWN_HOSTS MUSTER, the last three perhaps empty. Makes the working folder that ref, and prints its
# commit. With the path of muster, it then installs that commit's requirements in the folder $MUSTER_REQUIREMENTS.
set -e
# Nobody can answer a question, and a server that is silent for a minute is gone.
export GIT_TERMINAL_PROMPT=0 GIT_HTTP_LOW_SPEED_LIMIT=1 GIT_HTTP_LOW_SPEED_TIME=60 KEY="$3" KNOWN="$4"
ssh="${GIT_SSH_COMMAND:-ssh} -o BatchMode=yes -o ConnectTimeout=60 -o ServerAliveInterval=20"
[ -z "$KEY" ] || ssh=$ssh' -o IdentitiesOnly=yes -i "$KEY"'
[ -z "$KNOWN" ] || ssh=$ssh' -o "UserKnownHostsFile=\"$KNOWN\""'
export GIT_SSH_COMMAND="$ssh"
git init -q . 2>/dev/null
rm -f .git/*.lock
git config remote.origin.url "$1"
git fetch -q --depth 1 origin "$2"
git checkout -qf --detach FETCH_HEAD
git clean -qffdx
[ ! -e .gitmodules ] || git submodule -q update --init --recursive --force
commit=$(git rev-parse HEAD)
echo "$commit"
[ -n "$5" ] || exit 0
[ ! -e "$MUSTER_REQUIREMENTS/$commit" ] || exit 0
rm -rf "${MUSTER_REQUIREMENTS:?}"
mkdir "$MUSTER_REQUIREMENTS"
for folder in . roles collections; do
  for file in "$folder/requirements.yml" "$folder/requirements.yaml"; do
    [ ! -f "$file" ] || "$5" galaxy install -r "$file" >/dev/null
  done
done
touch "$MUSTER_REQUIREMENTS/$commit"
