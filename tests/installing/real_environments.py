"""Installs the checkout as users do. It needs a package index: `make test-install` runs it."""

import os
import shutil
import subprocess

import pytest

from tests.installing.checkout import OLD_PINS, copy_checkout
from tests.support.places import ROOT

PYTHONS = {
    "1.13": "3.7",
    "1.14": "3.7",
    "2.4": "3.8",
    "2.10": "3.9",
    "2.13": "3.11",
    "2.22": "3.11",
}
PROGRAM = ROOT / "tests" / "installing" / "user_program.py"


def attempt(*command, cwd=None, **variables):
    environment = {**os.environ, "PYTHONPATH": "", **variables}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )


def run(*command, **arguments):
    done = attempt(*command, **arguments)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def pip(python, *arguments):
    return run(python, "-I", "-m", "pip", *arguments)


def packages(python):
    return set(pip(python, "freeze", "--all").splitlines())


def find_python(version):
    return run(ROOT / ".ci" / "find-python", version, cwd=ROOT).strip()


def new_environment(version, folder):
    run(find_python(version), "-m", "venv", "--clear", folder)
    return folder / "bin" / "python"


def old_environment(tensorflow):
    """The Python of an environment that holds the pinned packages alone. It is kept for reuse."""
    folder, pins = ROOT / ".venvs" / f"old-tf{tensorflow}", OLD_PINS / f"tf{tensorflow}.txt"
    python, frozen = folder / "bin" / "python", folder / "frozen.txt"
    if frozen.exists() and frozen.stat().st_mtime > pins.stat().st_mtime:
        built, now = set(frozen.read_text().splitlines()), packages(python)
        if built <= now:
            if now - built:
                added = [line.split()[0].partition("==")[0] for line in now - built]
                pip(python, "uninstall", "-y", *added)
            return python
    new_environment(PYTHONS[tensorflow], folder)
    pip(python, "install", "--no-compile", "--prefer-binary", "-r", pins)
    frozen.write_text("\n".join(sorted(packages(python))))
    return python


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path / "checkout")


@pytest.mark.parametrize("tensorflow", ["1.14", "2.4", "2.10", "2.13", "2.22"])
def test_installing_changes_no_package_and_then_restores(tmp_path, checkout, tensorflow):
    python = old_environment(tensorflow)
    before = packages(python)
    pip(python, "install", checkout)
    assert before - packages(python) == set()
    assert f"restored on {tensorflow}." in run(python, PROGRAM, cwd=tmp_path)


@pytest.mark.parametrize("version", ["3.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13"])
def test_the_extra_gives_a_tensorflow_that_works(tmp_path, checkout, version):
    python = new_environment(version, tmp_path / "environment")
    try:
        pip(python, "install", "--no-compile", f"{checkout}[tensorflow]")
        pip(python, "check")
        print(run(python, PROGRAM, cwd=tmp_path))
    finally:
        shutil.rmtree(tmp_path / "environment")


def test_an_older_tensorflow_is_told_the_oldest_that_works(tmp_path, checkout):
    python = old_environment("1.13")
    pip(python, "install", checkout)
    done = attempt(python, "-c", "from tf1_restore import restore", cwd=tmp_path)
    assert "needs TensorFlow 1.14 or later, and 1.13.2 is installed" in done.stderr


def test_a_protobuf_that_breaks_tensorflow_is_shown_as_the_cause(tmp_path, checkout):
    python = old_environment("2.10")
    pip(python, "install", checkout)
    pip(python, "install", "--target", tmp_path / "later", "protobuf==4.23.4")
    code = "from tf1_restore import restore"
    done = attempt(python, "-c", code, cwd=tmp_path, PYTHONPATH=str(tmp_path / "later"))
    ours = done.stderr.rpartition("MissingDependencyError: ")[2]
    assert ours.startswith("TensorFlow is installed") and "TypeError: Descriptors cannot" in ours


@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_an_older_python_is_told_the_oldest_that_works(tmp_path, checkout, version):
    python = find_python(version)
    for arguments in (
        ["-m", "pip", "install", "--target", tmp_path / "site", "."],
        ["-c", "import tf1_restore"],
    ):
        done = attempt(python, *arguments, cwd=checkout)
        assert done.returncode != 0
        assert f"needs Python 3.7 or later, and this is {version}." in done.stdout + done.stderr
