"""Fails if libcore's includes go against the order of its folders, or if includes or calls between
its files form a loop.

usage: check_layers.py libcore/src
"""

import graphlib
import re
import sys
from pathlib import Path

# A folder may include itself and those after it.
FOLDERS = "api sim report round hosts cloud snapshot policy json planner base".split()  # noqa: SIM905
PRIVATE_HEADERS = {"planner/spans.h"}
PUBLIC_HEADER = "fairshare.h"

INCLUDE = re.compile(r'^\s*#\s*include "(.+?)"', re.MULTILINE)
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
EXPORTED = re.compile(r"^(?!static)(?:\w[^(;{}]*?)?\b(\w+)\([^;{}]*\)\n\{", re.MULTILINE)


def wrong_includes(includes):
    for name, headers in includes.items():
        folder = name.partition("/")[0]
        if folder not in FOLDERS:
            yield f"{name} is in none of the folders {', '.join(FOLDERS)}"
            continue
        allowed = FOLDERS[FOLDERS.index(folder) :]
        for header in sorted(headers):
            if header not in includes:
                yield f"{name} must name {header} by its path below the source folder"
            elif header.partition("/")[0] not in allowed:
                yield f"{name} includes {header}, which is in a folder above it"
            elif header in PRIVATE_HEADERS and not header.startswith(f"{folder}/"):
                yield f"{name} includes {header}, which only its own folder may"


def calls_between(texts):
    code = {name: COMMENT_OR_LITERAL.sub("", texts[name]) for name in texts if name.endswith(".c")}
    homes = {function: name for name in code for function in EXPORTED.findall(code[name])}
    return {
        name: {homes[word] for word in re.findall(r"\w+", code[name]) if word in homes} - {name}
        for name in code
    }


def loops(kind, graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"a loop of {kind}: {' -> '.join(reversed(error.args[1]))}"


def faults(root):
    texts = {str(path.relative_to(root)): path.read_text() for path in sorted(root.rglob("*.[ch]"))}
    includes = {name: set(INCLUDE.findall(text)) - {PUBLIC_HEADER} for name, text in texts.items()}
    return [
        *([] if texts else [f"no C files in {root}"]),
        *wrong_includes(includes),
        *loops("includes", includes),
        *loops("calls", calls_between(texts)),
    ]


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
