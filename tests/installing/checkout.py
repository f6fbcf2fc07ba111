import shutil

from tests.support.places import ROOT

OLD_PINS = ROOT / ".ci" / "old"


def copy_checkout(folder):
    """pip builds in the folder that it is given, and would pack what an earlier build left."""
    shutil.copytree(
        ROOT / "tf1_restore", folder / "tf1_restore", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder
