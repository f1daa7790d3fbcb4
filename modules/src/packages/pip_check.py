"""Prints, for each requirement in the input, whether the packages that pip listed there meet it."""

import json
import sys

try:
    from packaging import requirements, utils
except ImportError:
    from pip._vendor.packaging import requirements, utils


def is_met(text, installed):
    try:
        wanted = requirements.Requirement(text)
    except ValueError:
        return False
    version = installed.get(utils.canonicalize_name(wanted.name))
    return version is not None and wanted.specifier.contains(version, prereleases=True)


given = json.load(sys.stdin)
pairs = (line.split("==", 1) for line in given["listed"].splitlines() if "==" in line)
versions = {utils.canonicalize_name(name): version for name, version in pairs}
print(json.dumps([is_met(text, versions) for text in given["names"]]))
