import ast
import re
import subprocess
import sys

import pytest

from tests.support.places import ROOT

PACKAGE = ROOT / "tf1_restore"
LAYERS = [
    {"core", "render"},
    {"errors", "graph"},
    {"planning"},
    {"storage"},
    {"operations"},
    {"session"},
    {"tools"},
    {"slim", "restore_flags"},
    {"cli", "examples", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path.name != "__init__.py"
}
WITHOUT_IO = {"core", "render", "graph", "planning"}
PURE_STANDARD_LIBRARY = set(
    "contextlib contextvars "
    "__future__ abc collections dataclasses difflib enum functools hashlib heapq html inspect "
    "itertools json math numbers operator random re shlex struct textwrap typing typing_extensions "
    "unicodedata os.PathLike os.path.commonprefix".split()
)


def imports(path):
    """Wherever they stand: in a function, or under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(path):
    candidates = (each for name in imports(path) for each in (name, name.rpartition(".")[0]))
    return {name for name in candidates if name in MODULES}


def layer(module):
    return module.split(".")[1]


def test_imports_point_one_way():
    upward = [
        (module, name)
        for module, path in MODULES.items()
        for name in own_imports(path)
        if RANK[layer(name)] > RANK[layer(module)]
    ]
    # `compare=True` imports its tool on request.
    assert {name for _, name in upward} == {"tf1_restore.tools.compare.gate"}


def test_the_renderers_know_no_result():
    used = {
        name
        for module, path in MODULES.items()
        for name in own_imports(path)
        if layer(module) == "render" and layer(name) != "render"
    }
    assert used <= {"tf1_restore.core.names", "tf1_restore.core.wording"}


def test_imports_make_no_circle():
    waiting = {module: own_imports(path) for module, path in MODULES.items()}
    while True:
        done = [module for module, needs in waiting.items() if not needs & waiting.keys()]
        if not done:
            break
        waiting = {module: needs for module, needs in waiting.items() if module not in done}
    assert sorted(waiting) == []


def test_deciding_needs_no_files_and_no_packages():
    impure = [
        (module, name)
        for module, path in MODULES.items()
        for name in imports(path)
        if layer(module) in WITHOUT_IO
        and not {name, name.partition(".")[0]} & {"tf1_restore", *PURE_STANDARD_LIBRARY}
    ]
    assert impure == []


def test_tensorflow_and_its_private_parts_enter_through_compat_alone():
    def files_with(pattern):
        paths = MODULES.values()
        return {path.name for path in paths if re.search(pattern, path.read_text(encoding="utf-8"))}

    assert files_with(r"(?m)^\s*(import|from) tensorflow\b") == set()
    assert files_with(r'import_module\(f?"tensorflow') == {
        "tensorflow_v1.py",
        "internals.py",
        "hooks.py",
    }
    private = r"""\b(session|graph|variable|op|tensor|saver|tf)\._[a-z]|getattr\(\w+, "_[a-z]"""
    assert files_with(private) == {"internals.py", "hooks.py"}


def test_each_folder_says_what_it_is_for():
    for folder in {path.parent for path in MODULES.values()}:
        assert ast.get_docstring(ast.parse((folder / "__init__.py").read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    "statement", ["import tf1_restore", "from tf1_restore import restore_flags"]
)
def test_importing_is_light_and_changes_nothing(statement):
    check = "assert not {'tensorflow', 'numpy'} & set(sys.modules) and not logging.root.handlers"
    code = f"import logging, sys; {statement}; {check}"
    assert subprocess.call([sys.executable, "-c", code], cwd=ROOT) == 0


def test_a_plain_restore_imports_no_tool():
    code = """
import sys, numpy as np, tensorflow.compat.v1 as tf, tf1_restore as tr
with tf.Graph().as_default(), tf.Session() as session:
    tf.get_variable("w", [2])
    tr.restore(session, {"w": np.ones(2, "float32")})
print(*(name for name in sys.modules if name.startswith("tf1_restore")))
"""
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    tools = re.compile(r"\.(tools|export|inference|html|scope_tree)\b")
    assert "tf1_restore.session.restore.restorer" in modules
    assert list(filter(tools.search, modules)) == []
