"""What users get when a package is absent, broken or too old, or was never needed."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.places import ROOT
from tf1_restore.cli import screen
from tf1_restore.storage.tensors import arrays

RESTORE = """
import tf1_restore
try:
    tf1_restore.restore
except tf1_restore.Error as error:
    print(error)
"""


def message(folder, before=""):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", f"import sys\n{before}\n{RESTORE}"]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("raise AttributeError('_ARRAY_API not found')", "AttributeError: _ARRAY_API not found"),
        ("raise SystemExit('no AVX')", "SystemExit: no AVX"),
        ("import no_such_part", "No module named 'no_such_part'"),
    ],
)
def test_a_tensorflow_that_does_not_import_shows_why(tmp_path, failure, cause):
    (tmp_path / "wrapt.py").write_text(failure)  # every TensorFlow imports it
    text = message(tmp_path)
    assert text.startswith("TensorFlow is installed") and cause in text
    assert "pip install" not in text


def test_an_absent_tensorflow_comes_with_the_command_that_gets_it(tmp_path):
    text = message(tmp_path, "sys.modules['tensorflow'] = None")
    assert "not installed" in text and "pip install" in text


def test_a_file_that_hides_tensorflow_is_named(tmp_path):
    (tmp_path / "tensorflow.py").touch()
    assert "tensorflow.py, which is not a whole TensorFlow" in message(tmp_path)


@pytest.mark.parametrize("version", ["0.12.1", "1.9.0", "1.13.0-rc2"])
def test_an_older_tensorflow_is_told_the_oldest_that_works(tmp_path, version):
    (tmp_path / "tensorflow.py").write_text(f"__version__ = {version!r}")
    assert f"TensorFlow 1.14 or later, and {version} is installed" in message(tmp_path)


def test_a_dtype_that_needs_ml_dtypes_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert arrays.for_caller(np.uint16([0x3FC0]), "bfloat16").tolist() == [1.5]
    with pytest.raises(tr.Error) as raised:
        arrays.for_caller(np.uint8([1]), "float8_e5m2")
    assert f"pip install 'tf1_restore[ml_dtypes]' numpy=={np.__version__}" in str(raised.value)


def test_the_progress_bar_fits_its_line_and_is_wiped(capsys, monkeypatch):
    monkeypatch.setattr(screen, "_SLOW_SECONDS", -1)
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    with pytest.raises(KeyboardInterrupt), screen.progress_bar("Writing") as progress:
        progress(0, 0)
        progress(1, 4)
        raise KeyboardInterrupt
    shown, wiped, rest = capsys.readouterr().err.split("\r")
    assert shown.startswith("Writing") and " 25% " in shown and len(shown) < 40
    assert (wiped, rest) == (" " * len(shown), "")
