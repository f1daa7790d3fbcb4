"""Compares muster's files with kubespray's by their parsed settings. It shares no code with muster.

compare.py workers THEIRS.tar NAME,ADDRESS OURS.tar NAME,ADDRESS
compare.py templates THEIRS.tar NAME,ADDRESS PLAN.json NAME,ADDRESS...

A difference passes only if a row of the manual's table of differences covers it.
"""

import hashlib
import json
import re
import shlex
import sys
import tarfile
from fnmatch import fnmatch
from pathlib import Path

import tomllib
import yaml

MANUAL = Path(__file__).parents[2] / "docs/kubespray.md"
# Files that differ between any two machines, and so are not compared.
MACHINE_SPECIFIC = [
    "/etc/machine-id",
    "/etc/ssh/ssh_host_*",
    "/etc/ld.so.cache",
    "/etc/*shadow*",
    "/etc/*-",
]
TEMPLATES = [
    "/etc/kubernetes/kubelet-config.yaml",
    "/etc/kubernetes/kubelet.env",
    "/etc/kubernetes/manifests/nginx-proxy.yml",
    "/etc/nginx/nginx.conf",
    "/etc/systemd/system/kubelet.service",
    "/etc/systemd/system/containerd.service",
    "/etc/containerd/config.toml",
    "/etc/containerd/certs.d/docker.io/hosts.toml",
    "/etc/crictl.yaml",
    "/etc/nerdctl/nerdctl.toml",
    "/usr/local/bin/calicoctl.sh",
    "/etc/resolv.conf",
    "/etc/dhcp/dhclient.conf",
    "/etc/systemd/resolved.conf.d/kubespray.conf",
]


def flatten(value, path=""):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {} if value in (None, "") else {path: value}
    parts = (flatten(inner, f"{path}.{key}".lstrip(".")) for key, inner in value.items())
    return {key: inner for part in parts for key, inner in part.items()}


def code_lines(text):
    lines = (" ".join(line.split()) for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def unit(text):
    settings, section = {}, ""
    for line in code_lines(text):
        key, _, value = line.partition("=")
        if line.startswith("["):
            section = line.strip("[]")
        elif key in ("After", "Wants"):
            settings[f"{section}.{key}"] = sorted(settings.get(f"{section}.{key}", []) + value.split())
        elif value and key not in ("Description", "Documentation"):
            settings.setdefault(f"{section}.{key}", []).append(value)
    return settings


def assignments(text):
    words = shlex.split(text.replace("\\\n", " "), comments=True)
    pairs = (word.split("=", 1) for word in words if "=" in word)
    return {name: sorted(value.split()) for name, value in pairs if value}


def nginx(text):
    settings, blocks = {}, []
    for words, end in re.findall(r"([^;{}]*)([;{}])", " ".join(code_lines(text))):
        if end == "{":
            blocks.append(words.strip())
        elif end == "}":
            blocks.pop()
        else:
            settings["/".join([*blocks, words.strip()])] = True
    return settings


def toml(text):
    # containerd reads a runtime's options in any case, and these two are off unless they are set.
    is_default = re.compile(r"\.(skip_verify|override_path)$").search
    settings = flatten(tomllib.loads(text)).items()
    return {key.lower(): value for key, value in settings if value or not is_default(key)}


def statements(text):
    lines = [re.sub(r"\s*([=,])\s*", r"\1", line) for line in code_lines(text)]
    servers = [line for line in lines if line.startswith("nameserver")]
    return dict.fromkeys(lines, True) | ({"order of name servers": servers} if servers else {})


READERS = {
    "*.yaml": lambda text: flatten(yaml.safe_load(text)),
    "*.yml": lambda text: flatten(yaml.safe_load(text)),
    "*.json": lambda text: flatten(json.loads(text)),
    "*/kubelet.conf": lambda text: flatten(yaml.safe_load(text)),
    "*.toml": toml,
    "*.service": unit,
    "*/resolved.conf.d/*": unit,
    "*.env": assignments,
    "*/calicoctl.sh": assignments,
    "*/nginx.conf": nginx,
    "*": statements,
}


def parse_settings(path, text, identity):
    for word, placeholder in zip(identity.split(","), ("HOST", "ADDRESS")):
        text = re.sub(rf"(?<![\w.]){re.escape(word)}(?![\w.])", placeholder, text)
    return next(read for pattern, read in READERS.items() if fnmatch(path, pattern))(text)


def entry_of(archive, member, identity):
    path = "/" + member.name
    entry = {"owner": f"{member.uname}:{member.gname}", "mode": f"{member.mode:o}"}
    if member.issym():
        return {"target": member.linkname}
    if member.isdir():
        return entry
    content = archive.extractfile(member).read()
    if b"\0" in content:
        return entry | {"sha256": hashlib.sha256(content).hexdigest()}
    return entry | {"text": (path, content.decode(errors="replace"), identity)}


def read_snapshot(file, identity):
    with tarfile.open(file) as archive:
        return {"/" + member.name: entry_of(archive, member, identity) for member in archive}


def read_plan(file, identities):
    """Returns the final text that the plan gives each file, on the first host that has the file."""
    files = {}
    for identity in reversed(identities):
        for event in map(json.loads, Path(file).read_text().splitlines()):
            if event.get("host") == identity.split(",")[0]:
                for diff in event.get("diffs", []):
                    files.setdefault(identity, {})[diff["path"]] = {"text": (diff["path"], diff["after"], identity)}
    return {path: entry for own in files.values() for path, entry in own.items()}


def differences(theirs, ours):
    if not theirs or not ours:
        return [("only kubespray's" if theirs else "only muster's", "")]
    theirs, ours = dict(theirs), dict(ours)
    texts = [entry.pop("text", None) for entry in (theirs, ours)]
    if all(texts) and texts[0][1] != texts[1][1]:
        theirs, ours = theirs | parse_settings(*texts[0]), ours | parse_settings(*texts[1])
    keys = sorted(theirs.keys() | ours.keys())
    pairs = ((key, theirs.get(key), ours.get(key)) for key in keys)
    return [(key, f"kubespray {one!r}, muster {other!r}") for key, one, other in pairs if one != other]


def listed():
    """Returns the (path pattern, setting pattern) pairs in the manual's table of differences."""
    table = MANUAL.read_text().split("## Differences from kubespray's worker")[1].split("\n## ")[0]
    rows = (line.split("|")[1:3] for line in table.splitlines() if line.startswith("| `"))
    quoted = re.compile(r"`([^`]+)`").findall
    return [(path, key) for paths, keys in rows for path in quoted(paths) for key in quoted(keys) or ["*"]]


def main(kind, snapshot, identity, other, *identities):
    theirs = read_snapshot(snapshot, identity)
    if kind == "workers":
        ours = read_snapshot(other, *identities)
        paths = sorted(theirs.keys() | ours.keys())
    else:
        ours, paths = read_plan(other, identities), TEMPLATES
        theirs = {path: {"text": theirs[path]["text"]} for path in paths}
    rows, unlisted = listed(), 0
    for path in paths:
        if not any(fnmatch(path, pattern) for pattern in MACHINE_SPECIFIC):
            for key, detail in differences(theirs.get(path), ours.get(path)):
                is_listed = any(fnmatch(path, row[0]) and fnmatch(key, row[1]) for row in rows)
                unlisted += not is_listed
                print("listed  " if is_listed else "UNLISTED", path, key, detail[:200])
    print(f"{len(paths)} paths compared, {unlisted} differences that the manual does not list")
    return 1 if unlisted else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
