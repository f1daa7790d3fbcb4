"""Compares what Ansible and muster printed and left on identical hosts. It shares no code with muster.

twins.py ANSIBLE_RESULTS MUSTER_RESULTS
"""

import difflib
import re
import sys
import tarfile
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

# Files whose content differs between any two machines. They must exist on both, with the same owner and mode.
METADATA_ONLY = [
    "etc/machine-id",
    "etc/ssh/ssh_host_*",
    "etc/ssl/*.srl",
    "etc/ssl/certs/????????.0",
    "etc/ld.so.cache",
]
# Ansible's temporary files and kubectl's cache, which are not compared.
IGNORED_PATHS = ["*/.ansible", "*/.ansible/*", "*/.ansible_async*", "*/.kube/cache*"]
VARYING = [
    (r"(?s)(-----BEGIN [A-Z ]+-----).*?-----END", r"\1"),
    (r"[A-Za-z0-9+/]{100,}=*", "KEY"),
    (r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b", "TOKEN"),
    (r"(sha256:|certificateKey: \"?)[0-9a-fA-F]{64}", r"\1KEY"),
    (r"\.\d+\.\d{4}-\d\d-\d\d@[\d:]{8}~", ".BACKUP"),
    (r"\d{4}-\d\d-\d\d[T_ -]\d\d[:-]\d\d[:-]\d\d(\.\d+)?", "TIME"),
]
RECAP = re.compile(r"^(\S+)\s+: (ok=.*\S)", re.M)


def normalize(text, side):
    for host, address in {tuple(line.split()) for line in (side / "addresses").read_text().splitlines()}:
        text = re.sub(rf"(?<![\d.]){re.escape(address)}(?!\d)", f"<{host}>", text)
    for pattern, placeholder in VARYING:
        text = re.sub(pattern, placeholder, text)
    return text


def lines_of(archive, member, side):
    name, about = normalize(member.name, side), f"{member.uname}:{member.gname} {member.mode:o}"
    if any(fnmatch(member.name, pattern) for pattern in METADATA_ONLY) or member.isdir():
        return [f"{name}: {about}"]
    if member.issym():
        return [f"{name} -> {normalize(member.linkname, side)}"]
    content = archive.extractfile(member).read() if member.isfile() or member.islnk() else b""
    if b"\0" in content:
        return [f"{name}: {about} {hash(content)}"]
    text = normalize(content.decode(errors="replace"), side)
    return [f"{name}: {about}", *(f"{name}| {line!r}" for line in text.splitlines(keepends=True))]


def files(side, name):
    with tarfile.open(side / name) as archive:
        members = [own for own in archive if not any(fnmatch(own.name, pattern) for pattern in IGNORED_PATHS)]
        entries = sorted(lines_of(archive, member, side) for member in members)
    return [line for entry in entries for line in entry]


def recap(side, name):
    found = RECAP.findall((side / name).read_text())
    if not found:
        sys.exit(f"{side / name} has no recap")
    return sorted(f"{host} {' '.join(counts.split())}" for host, counts in found)


def results(side, name):
    """Counts each task's results on each host, to explain a recap that differs."""
    counts, task = Counter(), ""
    for line in (side / name).read_text().splitlines():
        if heading := re.match(r"(?:TASK|RUNNING HANDLER) \[(.*)\]", line):
            task = heading[1]
        elif result := re.match(r"(ok|changed|fatal|failed): \[([^] ]+)", line):
            counts[f"{task}: {result[1]} on {result[2]}"] += 1
    return sorted(f"{what} ({count})" for what, count in counts.items())


def differs(theirs, ours, name, read):
    one, other = read(theirs, name), read(ours, name)
    print(f"{name}: {len(one)} lines of {read.__name__}, {'the same' if one == other else 'DIFFERENT'}")
    for line in difflib.unified_diff(one, other, "Ansible", "muster", n=0, lineterm="") if one != other else []:
        if not line.startswith("@@"):
            print(line[:240])
    return one != other


def main(theirs, ours):
    names = sorted({path.name for side in (theirs, ours) for path in side.iterdir()})
    recaps = [name for name in names if name.endswith(".log") and differs(theirs, ours, name, recap)]
    for name in recaps:
        differs(theirs, ours, name, results)
    trees = [name for name in names if name.endswith(".tar") and differs(theirs, ours, name, files)]
    return 1 if recaps or trees else 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
