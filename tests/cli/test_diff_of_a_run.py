"""Two steps of one run, where most tensors are Adam's slots."""

import sys

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import declare, floats, load, tf

WEIGHTS = floats(net__frozen__w=(3, 4), net__top__a__w=(4, 2), net__top__b__w=(2,))


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    prefix = str(tmp_path_factory.mktemp("run") / "m")
    with tf.Graph().as_default(), tf.Session() as session:
        _, top, _ = declare(WEIGHTS)
        tf.get_variable("net/bn/moving_mean", [2], trainable=False)
        train = tf.train.AdamOptimizer(0.1).minimize(top * top, tf.train.create_global_step())
        session.run(tf.global_variables_initializer())
        first = tf.train.Saver().save(session, prefix, 0)
        session.run(train)
        return first, tf.train.Saver().save(session, prefix, 1)


@pytest.fixture
def terminal(cli, monkeypatch):
    def run(*arguments, term="dumb"):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.delenv("NO_COLOR", raising=False)
        monkeypatch.delenv("WT_SESSION", raising=False)
        monkeypatch.setenv("TERM", term)
        return cli(*arguments)

    return run


def test_roles_filter_every_file_command(cli, steps, tmp_path):
    roles, kept = "--roles=weight,statistic", sorted([*WEIGHTS, "net/bn/moving_mean"])
    assert [row[:2] for row in cli("diff", *steps, roles).rows] == [["changed", "net/top/a/w"]]
    assert [row[0] for row in cli("ls", steps[0], roles).rows] == kept
    assert "4 tensors" in "".join(cli("check", steps[0], roles)[1:])
    cli("export", steps[0], tmp_path / "w.npz", roles)
    assert sorted(np.load(tmp_path / "w.npz")) == kept
    for command in (["rewrite", steps[0]], ["merge", steps[0], "--output"]):
        assert cli(*command, tmp_path / command[0], roles).status == 0
        assert sorted(load(tmp_path / command[0])) == kept
    assert cli("average", *steps, "--output", tmp_path / "mean", roles).status == 0
    assert sorted(load(tmp_path / "mean")) == kept


def test_a_wrong_role_is_an_error(cli, steps):
    assert "Did you mean weight?" in cli("ls", steps[0], "--roles=weights").err
    assert cli("diff", *steps, "--roles=moving_average").status != 0


def test_roles_choose_what_a_restore_takes(steps, graph):
    declare(WEIGHTS)
    tf.get_variable("net/bn/moving_mean", [2], trainable=False)
    assert tr.Restorer(steps[0], roles="statistic").plan.restored == ("net/bn/moving_mean",)


def test_a_terminal_folds_training_state_into_one_line(terminal, steps):
    out = terminal("diff", *steps).out
    assert "Adam" not in out and "inf" not in out and "net/top/a/w" in out
    assert "Training state: 5 changed" in out
    assert "from all zeros" in terminal("diff", *steps, "--roles=optimizer,step").out


def test_a_pipe_still_gets_every_row(cli, steps):
    assert len(cli("diff", *steps).rows) == 6


def test_depth_gives_each_scopes_relative_change(cli, terminal, steps):
    old, new = (
        np.concatenate([load(step)[name].ravel() for name in ("net/top/a/w", "net/top/b/w")])
        for step in steps
    )
    expected = np.linalg.norm(new - old) / np.linalg.norm(old)
    assert cli("diff", *steps, "--depth=2", "--json").json["scopes"][2] == {
        "scope": "net/top",
        "differ": 1,
        "tensors": 2,
        "relative_change": pytest.approx(expected, 1e-5),
    }
    assert cli("diff", *steps, "--depth=2").rows[1] == ["net/frozen", "0", "1", "0"]
    lines = terminal("diff", *steps, "--depth=2").out.splitlines()
    assert [line.split()[0] for line in lines if "█" in line] == ["net/top"]


@pytest.mark.parametrize(("term", "coloured"), [("xterm", True), ("dumb", False), ("", False)])
def test_escape_codes_go_only_to_a_terminal_that_shows_them(terminal, steps, term, coloured):
    assert ("\x1b" in terminal("diff", *steps, term=term).out) == coloured


def test_ls_shows_the_variables_of_an_object_based_checkpoint(cli, session, tmp_path):
    kernel = tf.get_variable("encoder/dense/kernel", [2], use_resource=True)
    session.run(kernel.initializer)
    prefix = tf.train.Checkpoint(w=kernel).write(str(tmp_path / "m"), session=session)
    key = "w/.ATTRIBUTES/VARIABLE_VALUE"
    assert {row[0]: row[5] for row in cli("ls", prefix).rows}[key] == "encoder/dense/kernel"
    assert tr.list_tensors(prefix, include="w/")[0].variable == "encoder/dense/kernel"
