#!/usr/bin/env python3
"""Lists the variables of a kubespray checkout that muster's table of variables lacks, and fails if there are any.

usage: kubespray_variables.py CHECKOUT

Each name is printed with the roles that define or read it. Add it to cluster/node/src/settings/variables.tsv, whose
columns known_variables.rs describes. Names that kubespray sets while it runs, such as registered results, are left out.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

TABLE = Path(__file__).parent.parent / "cluster/node/src/settings/variables.tsv"
FOLDERS = ("roles", "playbooks", "inventory/sample")
NAME = r"[a-z]\w*"

DEFINITION = re.compile(rf"^({NAME}):", re.MULTILINE)
# The sample inventory shows most variables in comments. A name needs an underscore to be told from prose.
COMMENTED_DEFINITION = re.compile(r"^# ?([a-z][a-z0-9]*_[a-z0-9_]+):", re.MULTILINE)
YAML_COMMENT = re.compile(r"^ *#.*$", re.MULTILINE)
RAW_BLOCK = re.compile(r"\{%-? *raw *-?%\}.*?\{%-? *endraw *-?%\}", re.DOTALL)
JINJA_TAG = re.compile(r"\{\{(.*?)\}\}|\{%(.*?)%\}", re.DOTALL)
STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
FILTER_OR_TEST = re.compile(r"(?:\|\s*|\bis\s+(?:not\s+)?)[\w.]+")
# Not an attribute, a function or a keyword argument.
VARIABLE = re.compile(rf"(?<![\w.\\])({NAME})\b(?!\s*\(|\s*=[^=])")
HOST_VARIABLE = re.compile(rf"""hostvars\[(?:[^\[\]]|\[[^\]]*\])+\](?:\.({NAME})\b(?!\()|\[['"]({NAME})['"]\])""")
JINJA_LOCAL = re.compile(r"\{%[-+]?\s*(?:for\s+([\w, ()]+?)\s+in\b|set\s+(\w+)|macro\s+\w+\(([^)]*)\))")
RESULT = re.compile(r"\b(?:register|loop_var|index_var): *[\"']?(\w+)")
OPTIONAL = re.compile(rf"\b({NAME}) *(?:is (?:not )?(?:un)?defined|\| *d(?:efault)?\()")
NESTED_KEY = re.compile(rf"^ +({NAME}):", re.MULTILINE)

CONDITION_KEYWORDS = "when|that|until|failed_when|changed_when"
NOT_VARIABLES = re.compile(
    r"and|or|not|in|is|if|elif|else|endif|for|endfor|set|endset|macro|endmacro|block|endblock|filter|endfilter|include"
    r"|true|false|none|yes|no|loop|item|omit|vars|hostvars|groups|group_names|playbook_dir|play_hosts|role_path"
    r"|(?:ansible|inventory)_\w+"
)


def values_of(keywords: str, text: str) -> Iterator[str]:
    """Yields what follows each of the YAML keys `keywords`, up to the next key that is indented no further."""
    for found in re.finditer(rf"^( *(?:- )?)(?:[\w.]+\.)?(?:{keywords}):(.*)\n", text, re.MULTILINE):
        indent = len(found[1])
        further_lines = re.compile(rf"(?: {{{indent}}}(?: |- ).*\n|\n)*").match(text, found.end())
        yield found[2] + "\n" + (further_lines[0] if further_lines else "")


def conditions_in(text: str) -> Iterator[str]:
    for value in values_of(CONDITION_KEYWORDS, text):
        # YAML's quotes around a whole condition would hide it as a string.
        yield re.sub(r"""^[ -]*(["'])((?:(?!\1).)*)\1 *$""", r"\2", value, flags=re.MULTILINE)


def names_in_expression(expression: str) -> set[str]:
    of_hosts = {attribute or key for attribute, key in HOST_VARIABLE.findall(expression)}
    code = STRING.sub("''", expression.replace('\\"', '"'))
    code = re.sub(r"#.*", "", code)
    return of_hosts | set(VARIABLE.findall(FILTER_OR_TEST.sub("|", code)))


def names_read(text: str, is_yaml: bool) -> set[str]:
    text = RAW_BLOCK.sub("", YAML_COMMENT.sub("", text) if is_yaml else text)
    expressions = [output or statement for output, statement in JINJA_TAG.findall(text)]
    if is_yaml:
        expressions.extend(conditions_in(text))
    names = {name for expression in expressions for name in names_in_expression(expression)}
    local = {name for groups in JINJA_LOCAL.findall(text) for name in re.findall(r"\w+", " ".join(groups))}
    return names - local


def names_assigned(text: str) -> set[str]:
    return {name for value in values_of("set_fact|vars", text) for name in NESTED_KEY.findall(value)}


def variables_of(checkout: Path) -> dict[str, set[str]]:
    """Returns each variable's name, with the folders that define or read it."""
    places: dict[str, set[str]] = defaultdict(set)
    defined: set[str] = set()
    results: set[str] = set()
    assigned: set[str] = set()
    optional: set[str] = set()
    for file in sorted(file for folder in FOLDERS for file in (checkout / folder).rglob("*")):
        path = file.relative_to(checkout).as_posix()
        if not file.is_file() or file.suffix not in (".yml", ".yaml", ".j2") or re.search("/(molecule|files)/", path):
            continue
        text = file.read_text(errors="replace")
        is_yaml = file.suffix != ".j2" and "/templates/" not in path
        names = names_read(text, is_yaml)
        if is_yaml and re.search("/(defaults|vars|group_vars)/", path):
            definitions = set(DEFINITION.findall(text) + COMMENTED_DEFINITION.findall(text))
            defined |= definitions
            names |= definitions
        elif is_yaml:
            results |= set(RESULT.findall(text))
            assigned |= names_assigned(text)
        optional |= set(OPTIONAL.findall(text))
        place = re.split("/(?:defaults|vars|group_vars|tasks|templates|handlers|meta)/", path)[0]
        for name in names:
            places[name].add(place)
    # A task may assign a variable only if the inventory has not, so one that may be undefined is not internal.
    internal = (results | (assigned - optional)) - defined
    return {name: places[name] for name in places if name not in internal and not NOT_VARIABLES.fullmatch(name)}


def main() -> int:
    if len(sys.argv) != 2 or not Path(sys.argv[1], "roles").is_dir():
        print(__doc__, file=sys.stderr)
        return 2
    known = {line.split("\t")[0] for line in TABLE.read_text().splitlines()}
    missing = {name: places for name, places in variables_of(Path(sys.argv[1])).items() if name not in known}
    for name, places in sorted(missing.items()):
        print(name, " ".join(sorted(places)), sep="\t")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
