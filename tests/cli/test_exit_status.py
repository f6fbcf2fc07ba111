"""Status 1 is for findings alone."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.places import ROOT
from tests.support.stock import save
from tf1_restore.storage.fs import files


def shell(line):
    command = ["sh", "-c", f'"$0" -m tf1_restore {line}', sys.executable]
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("broken", [">&-", ">/dev/full"])
def test_a_closed_or_full_stream(tmp_path, ckpt, broken):
    bad = save(tmp_path / "bad", {"w": np.float32("nan")})
    for line, status in [
        (f"check {ckpt} 2{broken}", 0),
        (f"diff {ckpt} {ckpt} 2{broken}", 0),
        (f"check {tmp_path}/absent 2{broken}", 2),
        (f"check {ckpt} --json {broken}", 2),
        (f"check {bad} {broken} 2{broken}", 2),
    ]:
        done = shell(line)
        assert (done.returncode, done.stdout) == (status, ""), line
        assert "Traceback" not in done.stderr and "Exception" not in done.stderr
    assert shell(f"check {bad} 2{broken}").returncode == 1


NO_DESCRIPTORS = """
import os, resource, sys
import tf1_restore.cli.commands.check, tf1_restore.storage.checkpoint.bundle_data
from tf1_restore.cli.main import main
assert main(sys.argv[1:]) == 0
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
sys.exit(main(sys.argv[1:]))
"""


def test_no_file_descriptors(ckpt):
    command = [sys.executable, "-c", NO_DESCRIPTORS, "check", ckpt]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and "Too many open files" in done.stderr


@pytest.mark.parametrize("number", [errno.EACCES, errno.EMFILE, errno.ESTALE])
@pytest.mark.parametrize("suffix", ["", ".npz", ".safetensors"])
def test_the_system_fails_at_any_open(cli, ckpt, monkeypatch, suffix, number):
    if suffix:
        tr.export(ckpt, ckpt + suffix)
    real = files.FileSystem.open
    for allowed in range(100):
        turns = iter(range(allowed))

        def failing(*arguments, turns=turns):
            if next(turns, None) is None:
                raise OSError(number, os.strerror(number))
            return real(*arguments)

        monkeypatch.setattr(files.FileSystem, "open", failing)
        outcome = cli("check", ckpt + suffix)
        if outcome.status == 0:
            break
        assert (outcome.status, outcome.out) == (2, "") and os.strerror(number) in outcome.err
    assert allowed > 2 and outcome.status == 0


def test_a_bug_is_no_finding(cli, ckpt, monkeypatch):
    monkeypatch.setattr("tf1_restore.cli.commands.check.check", lambda *_, **__: 1 / 0)
    outcome = cli("check", ckpt)
    assert outcome.status == 2 and "ZeroDivisionError" in outcome.err
