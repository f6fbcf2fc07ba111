import ast
import re
import subprocess
import sys

import pytest

from tests.support.places import ROOT

PACKAGE = ROOT / "tf1_restore"
LAYERS = [
    {"errors"},
    {"planning"},
    {"storage"},
    {"operations"},
    {"runtime"},
    {"slim", "flag_files", "command_line", "option_flags", "restore_flags"},
    {"cli", "examples", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")
STANDARD_LIBRARY_FOR_PLANNING = set(
    "__future__ abc collections dataclasses difflib functools heapq itertools json random re "
    "shlex textwrap typing".split()
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(path):
    return path.relative_to(PACKAGE).parts[0].replace(".py", "")


def test_imports_point_one_way():
    wrong = []
    for path in MODULES:
        for name in imports(path):
            top, _, rest = name.partition(".")
            upward = top == "tf1_restore" and RANK.get(rest.split(".")[0], 0) > RANK[layer(path)]
            impure = layer(path) == "planning" and top not in {
                "tf1_restore",
                *STANDARD_LIBRARY_FOR_PLANNING,
            }
            if top == "tensorflow" or impure or upward:
                wrong.append((path.name, name))
    assert wrong == [("errors.py", "tf1_restore.planning.plan.Plan")]  # for an annotation only


def test_tensorflow_and_its_private_parts_each_enter_through_one_file():
    def files_with(pattern):
        return {
            path.name for path in MODULES if re.search(pattern, path.read_text(encoding="utf-8"))
        }

    assert files_with(r'import_module\(f?"tensorflow') == {"tensorflow_v1.py", "internals.py"}
    private = r"""\b(session|graph|variable|op|tensor|saver|tf)\._[a-z]|getattr\(\w+, "_[a-z]"""
    assert files_with(private) == {"internals.py"}


def test_the_map_in_the_build_notes_is_the_code_as_it_stands():
    listed = {}
    for folder, names in re.findall(
        r"^\| `(\S*)` \| (.*) \|$", (ROOT / "BUILD_NOTES.md").read_text(), re.M
    ):
        if folder.endswith("/"):
            listed.setdefault(folder, set()).update(re.findall(r"`(\w+)\.py`", names))
    actual = {}
    for path in MODULES:
        if not path.stem.startswith("__"):
            actual.setdefault(f"{path.parent.name}/", set()).add(path.stem)
    assert listed == actual


@pytest.mark.parametrize(
    "statement", ["import tf1_restore", "from tf1_restore import restore_flags"]
)
def test_importing_is_light_and_changes_nothing(statement):
    check = "assert not {'tensorflow', 'numpy'} & set(sys.modules) and not logging.root.handlers"
    code = f"import logging, sys; {statement}; {check}"
    assert subprocess.call([sys.executable, "-c", code], cwd=ROOT) == 0
