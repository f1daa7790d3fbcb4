#!/bin/sh
# Makes wheels of an empty module in /srv/wheels, and a virtual environment in /srv/env.
set -eu
mkdir -p /srv/wheels
for version in 1.0 2.0; do
  cd "$(mktemp -d)"
  mkdir "own-$version.dist-info"
  touch own.py
  printf '%s\n' own.py,, "own-$version.dist-info/METADATA,," "own-$version.dist-info/WHEEL,," \
    "own-$version.dist-info/RECORD,," >"own-$version.dist-info/RECORD"
  printf '%s\n' 'Metadata-Version: 2.1' 'Name: own' "Version: $version" >"own-$version.dist-info/METADATA"
  printf '%s\n' 'Wheel-Version: 1.0' 'Root-Is-Purelib: true' 'Tag: py3-none-any' >"own-$version.dist-info/WHEEL"
  zip -qr "/srv/wheels/own-$version-py3-none-any.whl" .
done
printf '%s\n' '[global]' 'no-index = true' 'find-links = /srv/wheels' >/etc/pip.conf
echo 'own==1.0' >/tmp/requirements.txt
python3 -m venv --system-site-packages /srv/env
cat >/usr/local/bin/pip-reset <<'END'
#!/bin/sh
rm -rf /srv/env/lib/*/site-packages/own* /usr/local/lib/*/dist-packages/own* /srv/out
[ $# = 0 ] || python3 -m zipfile -e "/srv/wheels/$1-py3-none-any.whl" /srv/env/lib/*/site-packages
END
chmod +x /usr/local/bin/pip-reset
