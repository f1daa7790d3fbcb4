#!/usr/bin/env python3
"""Fails if modules of the given crates depend on each other in a circle.

usage: module_circles.py SOURCE_FOLDER...

At each level of a crate's tree, the members are a module's own file and each of its children with all that is under
it. One member depends on another if it names an item that is defined there. A parent's `mod` and `pub use` lines are
no dependency. Tests and fuzz targets are left out.
"""

import graphlib
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# A path from the root of a crate, such as ("steps", "join").
ItemPath = tuple[str, ...]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]* | \bb?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'""", re.VERBOSE | re.DOTALL
)
TEST_ATTRIBUTE = re.compile(r"#\[cfg\((?:all\(|any\()?(?:test|fuzzing)\b.*\)\]")
MODULE_DECLARATION = re.compile(r"\bmod (\w+);")
USE_STATEMENT = re.compile(r"(\bpub(?:\([^)]*\))? )?\buse ([^;]+);")
PATH_IN_CODE = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


@dataclass
class Module:
    file: Path
    # What each `use` brings into scope, by the name that it has here.
    imports: dict[str, ItemPath]
    # The paths that the module's own code relies on, as they are written.
    references: list[ItemPath]


def end_of_item(code: str, start: int) -> int:
    depth = 0
    for position in range(start, len(code)):
        if code[position] in "([{":
            depth += 1
        elif code[position] in ")]}":
            depth -= 1
        if depth == 0 and code[position] in ";}":
            return position + 1
    return len(code)


def read_code(file: Path) -> str:
    """Returns the file without its comments, literals, tests and fuzz targets."""
    code = COMMENT_OR_LITERAL.sub(" ", file.read_text(encoding="utf-8"))
    while attribute := TEST_ATTRIBUTE.search(code):
        code = code[: attribute.start()] + code[end_of_item(code, attribute.end()) :]
    return code


def imports_in(tree: str) -> Iterator[tuple[str, ItemPath]]:
    """Yields each name and path in the text of a `use`, such as `a::{b, c::{self, D as E}}`."""
    prefixes: list[ItemPath] = [()]
    for text, delimiter in re.findall(r"([^{},]*)([{},])", tree + ","):
        written, _, alias = text.strip().partition(" as ")
        path = prefixes[-1] + tuple(re.findall(r"\w+|\*", written))
        if delimiter == "{":
            prefixes.append(path)
        elif written:
            path = path[:-1] if written == "self" else path
            yield alias or path[-1], path
        if delimiter == "}":
            prefixes.pop()


def read_modules(file: Path, path: ItemPath = ()) -> dict[ItemPath, Module]:
    """Reads the module in `file`, and all that it declares."""
    code = read_code(file)
    module = Module(file, imports={}, references=[])
    code_without_uses = USE_STATEMENT.sub("", code)
    words = set(re.findall(r"\w+", MODULE_DECLARATION.sub("", code_without_uses)))
    for visibility, tree in USE_STATEMENT.findall(code):
        for name, imported in imports_in(tree):
            module.imports[name] = imported
            if not visibility or name in words or imported[0] in ("crate", "super"):
                module.references.append(imported)
    module.references += [tuple(written.split("::")) for written in PATH_IN_CODE.findall(code_without_uses)]

    modules = {path: module}
    folder = file.parent if file.name in ("lib.rs", "mod.rs") else file.with_suffix("")
    for name in MODULE_DECLARATION.findall(code):
        child = folder / f"{name}.rs"
        modules |= read_modules(child if child.exists() else folder / name / "mod.rs", (*path, name))
    return modules


def defining_module(modules: dict[ItemPath, Module], scope: ItemPath, written: ItemPath) -> ItemPath:
    """Follows a path that is written in `scope` through any re-exports. Another crate's item gives `scope`."""
    for name in written:
        imported = modules[scope].imports.get(name)
        if name == "crate":
            scope = ()
        elif name == "super":
            scope = scope[:-1]
        elif (*scope, name) in modules:
            scope = (*scope, name)
        elif imported and imported[0] != name:
            scope = defining_module(modules, scope, imported)
        elif name != "self":
            break
    return scope


def find_circle(modules: dict[ItemPath, Module]) -> list[str]:
    """Describes one circle, a line for each of its dependencies. The list is empty if there is none."""
    # A dependency joins two members of one level: the level at which the two paths part.
    graphs: dict[ItemPath, dict[ItemPath, dict[ItemPath, str]]] = defaultdict(lambda: defaultdict(dict))
    for user, module in modules.items():
        for written in module.references:
            used = defining_module(modules, user, written)
            if used == user:
                continue
            depth = 0
            while user[: depth + 1] == used[: depth + 1]:
                depth += 1
            evidence = f"{module.file} uses {'::'.join(written)}"
            graphs[user[:depth]][user[: depth + 1]].setdefault(used[: depth + 1], evidence)

    for graph in graphs.values():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            # graphlib lists each member before the one that depends on it.
            circle = itertools.pairwise(reversed(error.args[1]))
            return [f"{title(user)} -> {title(used)}: {graph[user][used]}" for user, used in circle]
    return []


def title(path: ItemPath) -> str:
    return "::".join(path) or "crate"


def main(folders: list[str]) -> int:
    if not folders:
        print(__doc__, file=sys.stderr)
        return 2
    status = 0
    for folder in folders:
        if circle := find_circle(read_modules(Path(folder, "lib.rs"))):
            print(f"lint: modules in {folder} depend on each other in a circle:", *circle, sep="\n  ", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
