"""The ways to write a command line, and the errors for a wrong one."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.places import ROOT
from tests.support.stock import floats, save
from tf1_restore.cli.main import COMMANDS, parser_for


def read(line):
    name, *words = shlex.split(line)
    return parser_for(name).read(words)


@pytest.mark.parametrize(
    "line, name, expected",
    [
        ("ls a --depth 16", "depth", 16),
        ("ls a --depth=1 --depth=2", "depth", 2),
        ("ls a", "tree", False),
        ("ls --tree a", "tree", True),
        ("ls --tree false", "paths", ["false"]),
        ("freeze a b", "clear_devices", True),
        ("freeze a b --noclear_devices", "clear_devices", False),
        ("freeze a b --outputs x --outputs=y,z", "outputs", ["x", "y,z"]),
        ("show a --slice -1", "slice", "-1"),
        ("show a --slice=-3:", "slice", "-3:"),
        ("show a --slice='..., :5'", "slice", "..., :5"),
        ("rename a b --rename_var_dst x --rename_var_dst=", "rename_var_dst", ["x", ""]),
        ("rename --link", "paths", []),
        ("rename a --link b", "paths", ["a", "b"]),
        ("show --json a --full b --slice 0 c", "paths", ["a", "b", "c"]),
        ("show - -- --json -- -x", "paths", ["-", "--json", "--", "-x"]),
        ("ls a --include=z --include x,y", "options", {"include": ["z", "x", "y"]}),
        ("ls a --include= --exclude ' '", "options", {}),
        ("plan a b --ema --match slim", "options", {"ema": True, "match": "slim"}),
        ("plan a b --rename=x=y,z --rename==p", "options", {"rename": ["x=y,z", "=p"]}),
    ],
)
def test_a_spelling(line, name, expected):
    assert getattr(read(line), name) == expected


def test_a_flag_file_counts_where_it_stands(tmp_path):
    (tmp_path / "f").write_text("# note\n--depth 2\n--tree\n--exclude=x\n")
    args = read(f"ls --depth=1 --flagfile {tmp_path}/f a --exclude=y")
    assert (args.depth, args.tree, args.options) == (2, True, {"exclude": ["x", "y"]})


def test_a_further_source_is_quoted_as_in_a_shell(cli, ckpt, tmp_path):
    other = save(tmp_path / "my run", floats(net__logits__b=(4,)))
    also = f"--also=--cast '{other}' --include logits"
    plan = cli("plan", ckpt, ckpt, "--exclude=logits", also, "--json").json
    assert [row["name"] for row in plan["restored"] if row["source"] == 1] == ["net/logits/b"]


@pytest.mark.parametrize("command", ["plan {0} {0}", "merge {0} --output={0}-new --dry_run"])
def test_an_error_offers_the_commands_own_flag(cli, ckpt, command):
    outcome = cli(*command.format(ckpt).split(), "--ema")
    text = outcome.out + outcome.err
    assert outcome.status == 1 and "--restore_" not in text and "Python" not in text


@pytest.mark.parametrize(
    "line, message",
    [
        ("list a", "There is no command 'list'. Did you mean ls?"),
        ("help chek", "Did you mean check?"),
        ("ls a --excl=x", "There is no flag --excl."),
        ("ls a -exlude x", "There is no flag -exlude. Did you mean --exclude"),
        ("ls a --nodepth", "There is no flag --nodepth."),
        ("ls a --tree=false", "--tree: ignored explicit argument 'false'"),
        ("ls a --depth", "--depth: expected one argument"),
        ("ls a --depth=x --depth=1", "--depth: invalid int value: 'x'"),
        ("ls a --match=SLIM", "--match: invalid choice: 'SLIM'"),
        ("ls a --tree false", "Expected PATH, and found ['a', 'false']. For example:\n  tf1-"),
        ("show --json", "Expected PATH [PATTERN...], and found nothing."),
        ("merge a", "arguments are required: --output"),
        ("merge a --output=", "--output is empty"),
        ("rename a b --add_prefix=--", "two dashes alone cannot be a flag's value"),
        ("plan a b --also='c --match=x'", "In the further source 'c --match=x': argument --match"),
        ("plan a b --also='c --json'", "There is no flag --json."),
        ("plan a b --also='c d'", "must be one path"),
    ],
)
def test_a_mistake(cli, line, message):
    outcome = cli(*shlex.split(line))
    assert outcome[:2] == (2, "") and message in outcome.err and "Traceback" not in outcome.err


@pytest.mark.parametrize("name", COMMANDS)
def test_each_way_to_ask_for_help(cli, name):
    parser = parser_for(name)
    assert isinstance(parser, argparse.ArgumentParser)
    path = "" if name in ("audit", "run") else "a"  # what follows a script is the script's
    for line in ("help {}", "--help {}", "{} -h", f"{{}} {path} --wrong --help"):
        assert cli(*line.format(name).split()) == (0, parser.format_help(), "")


def test_a_new_option_needs_only_its_description(tmp_path):
    """In a copy of the package, one more field gives a keyword, both flags and their help."""
    package = shutil.copytree(ROOT / "tf1_restore", tmp_path / "tf1_restore")
    description, last = package / "core" / "options.py", "    min_coverage: "
    field = '    toy: Annotated[Patterns, Option(Form.PATTERNS, "Up to 5% off.")]\n'
    description.write_text(description.read_text().replace(last, field + last))
    code = """
from absl import flags
from tf1_restore import restore_flags
from tf1_restore.cli.main import parser_for
from tf1_restore.operations.arguments.keywords import parse_options
parser = parser_for("plan")
options = parse_options(parser.read(["a", "b", "--toy=x,y"]).options)
assert [pattern.text for pattern in options.patterns["toy"]] == ["x", "y"]
restore_flags.define()
assert "Up to 5% off." in parser.format_help() and "5% off" in flags.FLAGS["restore_toy"].help
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_only_the_chosen_command_is_imported():
    code = (
        "import sys; from tf1_restore.cli.main import parser_for; parser_for('ls'); "
        "print(*(m for m in sys.modules if '.commands.' in m or m in ('numpy', 'tensorflow')))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.split() == ["tf1_restore.cli.commands.ls"]


def test_a_flag_file_may_be_a_pipe_or_have_no_name(cli, ckpt):
    reading, writing = os.pipe()
    os.write(writing, b"--include=logits\n")
    os.close(writing)
    outcome = cli("ls", ckpt, "--flagfile=", f"--flagfile=/dev/fd/{reading}")
    os.close(reading)
    assert [row[0] for row in outcome.rows] == ["net/logits/b"]
