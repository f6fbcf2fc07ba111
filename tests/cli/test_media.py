"""What holds for each medium, whichever result it shows."""

import dataclasses
import io
import pickle
import sys

import numpy as np
import pytest

import tf1_restore as tr
from tf1_restore.cli.main import main


@pytest.fixture
def npz(tmp_path):
    def write(tensors):
        np.savez(tmp_path / "m.npz", **tensors)
        return str(tmp_path / "m.npz")

    return write


def test_wide_and_combining_characters_keep_a_table_aligned(cli, npz, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    lines = cli("ls", npz(dict.fromkeys(["重み", "cafe\u0301", "bias"], 1.0))).out.splitlines()
    assert [line.partition("[")[0] for line in lines[1:4]] == ["bias  ", "cafe\u0301  ", "重み  "]


def test_a_terminal_without_unicode_gets_bars_in_ascii(npz, monkeypatch):
    class AsciiTerminal(io.TextIOWrapper):
        def isatty(self):
            return True

    stream = AsciiTerminal(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    assert main(["ls", npz({"█/w": 1.0}), "--tree"]) == 0
    row = stream.buffer.getvalue().decode().splitlines()[1].split()
    assert (row[0], row[-1]) == ("\\u2588/", "#" * 12)


def test_json_quotes_nan_and_leaves_a_name_that_says_nan(cli, npz):
    name = 'NaN, "-Infinity" \\'
    (shown,) = cli("show", npz({name: [complex(np.nan, np.inf), 0.1]}), "--json").json["tensors"]
    assert (shown["name"], shown["values"]) == (name, [["NaN", "Infinity"], [0.1, 0.0]])


def test_the_sizes_in_a_picture_are_in_no_json_and_no_comparison(cli, npz):
    path = npz({"w": np.ones(77)})
    keys = ["added", "removed", "reshaped", "changed", "same", "fresh"]
    assert list(cli("diff", path, path, "--json").json) == keys
    assert list(cli("diff", path, path, "--json", "--depth=1").json) == [*keys, "scopes"]
    difference, smaller = tr.diff(path, path), tr.diff({"w": 1.0}, {"w": 1.0})
    assert difference == smaller and hash(difference) == hash(smaller)


def test_a_copy_of_a_result_has_the_same_picture():
    difference = tr.diff({"w": np.ones(77)}, {"w": np.zeros(77)})
    for copy in (dataclasses.replace(difference), pickle.loads(pickle.dumps(difference))):
        assert copy._repr_html_() == difference._repr_html_()
