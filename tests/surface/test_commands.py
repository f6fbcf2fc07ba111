import json
import re
import shlex

import pytest

from tests.surface.released import CHOICES, RECORD
from tf1_restore.cli.main import main

FLAGS = {
    key.split()[0]: names.split()
    for key, names in RECORD.items()
    if re.fullmatch(r"[a-z]+ [A-Z\[].*", key)
}
# A line that works for each command, with every argument that it can take.
LINES = {
    "ls": "{}/a",
    "show": "{}/a w changed",
    "diff": "{}/a {}/a",
    "check": "{}/a",
    "plan": "{}/a {}/a",
    "graph": "{}/saved",
    "export": "{}/a out.npz",
    "rewrite": "{}/a out",
    "rename": "{}/a out --add_prefix=x/",
    "merge": "{}/a --output=out",
    "average": "{}/a {}/a --output=out",
    "freeze": "{}/saved out.pb --outputs=y",
}
VALUES = {
    **dict.fromkeys("include restore_scopes overlap reshape input_channels".split(), "w"),
    "keep_variables": "changed",
    "convert_variables": "w",
    **dict.fromkeys(["atol", "rtol", "depth"], "1"),
    "exclude": "gone",
    "slice": ":1",
    "tags": "serve",
    "dtype": "float16",
    "output": "out",
    "transpose": "w=0",
    "vocabulary": "w={}/tokens.txt,{}/tokens.txt",
    "rename": "w=w",
    "add_prefix": "y/",
    "outputs": "y",
    "inputs": "x",
    "checkpoint": "{}/a",
    "initializer_nodes": "init",
    "constant": "x=[1,2]",
}
# Flags that need another line, or each other.
WHOLE_LINES = {
    "diff rename_file": "{}/c {}/c --rename_file={}/same.csv",
    "diff rename_preset": "{}/c {}/c --rename_preset=old_rnn --include=extra",
    "plan rename_file": "{}/c {}/c --rename_file={}/same.csv",
    "plan rename_preset": "{}/c {}/c --rename_preset=old_rnn --include=extra",
    "plan also": "{}/a {}/a --exclude=w '--also={}/a --include=w'",
    "merge also": "{}/a {}/c --output=out '--also={}/b --include=new'",
    "average last": "{} --last=1 --output=out",
    **{
        f"{command} {flag}": f"{{}}/c {output} --{flag}={value}"
        for command, output in (("rewrite", "out"), ("rename", "out"), ("merge", "--output=out"))
        for flag, value in (("rename_file", "{}/same.csv"), ("rename_preset", "old_rnn"))
    },
    **dict.fromkeys(
        (f"rename {flag}" for flag in "ckpt_path save_path rename_var_src rename_var_dst".split()),
        "--ckpt_path={}/a --save_path=out --rename_var_src=gone --rename_var_dst=here",
    ),
}
REPORTS = {
    **LINES,
    "show": "{}/a",
    "diff": "{}/a {}/b",
    "check": "{}/b",
    "plan": "{}/b {}/a --overlap=w",
    "graph": "{}/a",
}


@pytest.fixture
def run(files, tmp_path_factory, monkeypatch, capsys):
    def run_line(line):
        monkeypatch.chdir(tmp_path_factory.mktemp("out"))
        status = main([word.replace("{}", str(files)) for word in shlex.split(line)])
        return (status, *capsys.readouterr())

    return run_line


def lines_with(command, flag):
    if f"{command} {flag}" in WHOLE_LINES:
        return [WHOLE_LINES[f"{command} {flag}"]]
    values = CHOICES.get(flag) or ([VALUES[flag]] if flag in VALUES else [])
    spellings = [f"--{flag}={value}" for value in values] or [f"--{flag}", f"--no{flag}"]
    return [f"{LINES[command]} {spelling}" for spelling in spellings]


def test_help_lists_each_command(run):
    status, out, _ = run("--help")
    assert status == 0 and list(FLAGS) == list(LINES) and set(FLAGS) <= set(out.split())


@pytest.mark.parametrize("command", FLAGS)
def test_help_lists_each_flag(run, command):
    status, out, _ = run(f"{command} --help")
    listed = set(re.findall(r"--(\w+)", out))
    assert status == 0
    assert [flag for flag in FLAGS[command] if not {flag, f"no{flag}"} & listed] == []


@pytest.mark.parametrize("command", FLAGS)
def test_each_flag_is_accepted(run, command):
    lines = dict.fromkeys(line for flag in FLAGS[command] for line in lines_with(command, flag))
    outcomes = {line: run(f"{command} {line}") for line in lines}
    assert {line: err or out for line, (status, out, err) in outcomes.items() if status} == {}
    assert run(f"{command} {LINES[command]} --unknown")[0] == 2


def keys(value, path=""):
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in keys(item, f"{path}.{key}")}
    items = value if isinstance(value, list) else []
    return {path}.union(*(keys(item, path) for item in items))


@pytest.mark.parametrize("command", [key.split()[0] for key in RECORD if key.endswith("--json")])
def test_json_keys(run, command):
    _, out, _ = run(f"{command} {REPORTS[command]} --json")
    assert set(RECORD[f"{command} --json"].split()) - keys(json.loads(out)) == set()
