"""The scripts run in real shells, which are asked what a Tab would offer."""

import os
import pty
import select
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.places import unavailable

CASES = [
    ("di", "diff"),
    ("plan --min_c", "--min_coverage"),
    ("plan --pair_by str", "structure"),
    ("diff --roles stat", "statistic"),
    ("diff pretrained/ unusu", "unusual.npz"),
    ("ls --html unusu", "unusual.npz"),
]
SET_UP = {
    "bash": "source ./_tf1-restore",
    "zsh": "fpath=($PWD $fpath); autoload -U compinit; compinit -u -D",
}


def after_tab(shell, typed, folder):
    """Types the words and a Tab, and gives what the command then receives."""
    lines = [
        SET_UP[shell],
        'tf1-restore() { echo "$@" > received; exit; }',
        f"tf1-restore {typed}\t",
    ]
    ours, theirs = pty.openpty()
    command = [shell, "--norc" if shell == "bash" else "-f", "-i"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "HOME": str(folder)}
    process = subprocess.Popen(
        command, cwd=folder, env=environment, start_new_session=True, **streams
    )
    try:
        os.write(ours, "".join(line + "\n" for line in lines).encode())
        for _ in range(600):
            if process.poll() is None and select.select([ours], [], [], 0.05)[0]:
                os.read(ours, 1 << 16)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
    return shlex.split((folder / "received").read_text())


@pytest.mark.parametrize("shell", SET_UP)
def test_a_tab_completes(cli, tmp_path, shell):
    if not shutil.which(shell):
        unavailable(shell)
    (tmp_path / "_tf1-restore").write_text(cli("completion", shell).out)
    (tmp_path / "unusual.npz").touch()
    assert [(typed, after_tab(shell, typed, tmp_path)[-1]) for typed, _ in CASES] == CASES


def test_without_the_library_the_error_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "shtab", None)
    outcome = cli("completion", "bash")
    assert outcome.status == 2 and "[completion]" in outcome.err
