"""Every released way to write a command line. argparse alone takes few of them."""

import argparse
import shlex
import subprocess
import sys

import pytest

from tests.support.places import ROOT
from tf1_restore.cli.main import COMMANDS, parser_for
from tf1_restore.core.options import OPTIONS, Form, Group, Option
from tf1_restore.flag_parsing.option_flags import further_part
from tf1_restore.flag_parsing.parser import Parser


def read(line):
    name, *words = shlex.split(line)
    return parser_for(name).read(words)


@pytest.mark.parametrize(
    "line, name, expected",
    [
        *((f"ls a {flag}", "depth", 16) for flag in ("--depth 16", "-depth=16", "-depth 0x10")),
        ("ls a --depth=010", "depth", 10),
        ("ls a --depth=1 --depth=2", "depth", 2),
        ("ls a", "tree", False),
        *((f"ls a -tree={word}", "tree", True) for word in ("true", "True", "t", "1")),
        *((f"ls a --tree --tree={word}", "tree", False) for word in ("false", "FALSE", "f", "0")),
        ("ls a --tree --notree", "tree", False),
        ("ls a -notree -tree", "tree", True),
        ("ls --tree false", "paths", ["false"]),
        ("freeze a b", "clear_devices", True),
        ("freeze a b --noclear_devices", "clear_devices", False),
        ("freeze a b --outputs x --outputs=y,z", "outputs", ["x", "y,z"]),
        ("show a --slice -1", "slice", "-1"),
        ("show a --slice=-3:", "slice", "-3:"),
        ("show a --slice '-3:, 0'", "slice", "-3:, 0"),
        ("show a --slice --json", "slice", "--json"),
        ("diff a b --atol -1e-3", "atol", -0.001),
        ("rename a b --add_prefix=--", "add_prefix", "--"),
        ("rename a b --rename_var_dst -- --rename_var_dst=", "rename_var_dst", ["--", ""]),
        ("rename --link", "paths", []),
        ("rename a --link b", "paths", ["a", "b"]),
        ("show --json a --full b --slice 0 c", "paths", ["a", "b", "c"]),
        ("show - -- --json -- -x", "paths", ["-", "--json", "--", "-x"]),
        ("show a --x=1 --noy --undefok=x,y --z b --undefok z", "paths", ["a", "b"]),
        ("ls a --restore_scopes=z --include x,y", "options", {"include": ["x", "y", "z"]}),
        ("ls a --include= --exclude ' '", "options", {}),
        ("plan a b --noema --match slim", "options", {"ema": False, "match": "slim"}),
        ("plan a b --rename=x=y,z -rename p=", "options", {"rename": ["x=y,z", "p="]}),
    ],
)
def test_a_spelling(line, name, expected):
    assert getattr(read(line), name) == expected


def test_a_flag_file_counts_where_it_stands(tmp_path):
    (tmp_path / "f").write_text("# note\n--depth 2\n--tree\n--exclude=x\n")
    args = read(f"ls --depth=1 --flagfile {tmp_path}/f a --notree --exclude=y")
    assert (args.depth, args.tree, args.options) == (2, False, {"exclude": ["x", "y"]})


def test_a_further_source_takes_the_same_spellings():
    (text,) = read("plan a b --also=\"-cast=t 'my run' --restore_scopes -x\"").options["also"]
    assert repr(further_part(text)) == "Part('my run', include=['-x'], cast=True)"


@pytest.mark.parametrize(
    "line, message",
    [
        ("list a", "There is no command 'list'. Did you mean ls?"),
        ("help chek", "Did you mean check?"),
        ("ls a --excl=x", "There is no flag --excl."),
        ("ls a -exlude x", "There is no flag --exlude. Did you mean --exclude"),
        ("ls a --nodepth", "There is no flag --nodepth."),
        ("ls a --tree=yes", "--tree=yes"),
        ("ls a --notree=1", "--notree=1 does not take an argument"),
        ("ls a --depth", "Missing value for flag --depth"),
        ("ls a --depth=x --depth=1", "--depth=x: invalid int value"),
        ("ls a --match=SLIM", "--match=SLIM: invalid choice"),
        ("ls a --tree false", "Expected PATH, and found ['a', 'false']. For example:\n  tf1-"),
        ("show --json", "Expected PATH [PATTERN...], and found nothing."),
        ("merge a --output=", "--output is required"),
        ("plan a b --also='c --match=x'", "In the further source 'c --match=x': --match=x"),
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
    for line in ("help {}", "--help {}", "{} -h", "{} -help", "{} a --wrong --help"):
        assert cli(*line.format(name).split()) == (0, parser.format_help(), "")


def test_a_new_row_of_the_table_is_a_flag(monkeypatch):
    monkeypatch.setitem(OPTIONS, "toy", Option("toy", Group.FILTER, Form.PATTERNS, "Up to 5% off."))
    parser = Parser("toy")
    parser.add_options("toy")
    assert parser.read(["-toy", "a,b"]).options == {"toy": ["a", "b"]}
    assert "Up to 5% off." in parser.format_help()


def test_only_the_chosen_command_is_imported():
    code = (
        "import sys; from tf1_restore.cli.main import parser_for; parser_for('ls'); "
        "print(*(m for m in sys.modules if '.commands.' in m or m in ('numpy', 'tensorflow')))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.split() == [f"tf1_restore.cli.commands.reading{end}" for end in ("", ".ls")]
