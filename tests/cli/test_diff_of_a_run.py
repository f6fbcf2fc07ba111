"""Two steps of one run, where most tensors are Adam's slots."""

import sys

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import declare, floats, load, tf
from tf1_restore.core.index import OBJECT_GRAPH_KEY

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


def test_an_object_based_checkpoint_has_the_roles_of_its_variables(cli, session, tmp_path):
    net = tf.Module()
    net.w = tf.get_variable("bn/gamma", [2], use_resource=True)
    net.by_name = tf.get_variable("bn/moving_mean", [2], trainable=False, use_resource=True)
    net.moving_variance = tf.Variable([1.0, 1.0], trainable=False, use_resource=True)
    adam = tf.train.AdamOptimizer()
    train = adam.apply_gradients([(tf.zeros([2]), net.w)])
    session.run(tf.global_variables_initializer())
    checkpoint = tf.train.Checkpoint(net=net, o=adam)
    old = checkpoint.write(str(tmp_path / "old"), session=session)
    session.run([train, net.by_name.assign([5, 5]), net.moving_variance.assign([5, 5])])
    new = checkpoint.write(str(tmp_path / "new"), session=session)

    def attributes(keys):
        return [key.split("/")[1] for key in keys if "/" in key]

    moved = tr.diff(old, new, roles="statistic").changed
    assert attributes(each.name for each in moved) == ["by_name", "moving_variance"]
    assert cli("diff", old, new, "--roles=weight").status == 0
    assert attributes(each.name for each in tr.list_tensors(new, roles="weight")) == ["w"]
    tr.rewrite(new, tmp_path / "small" / "m", roles="weight", exclude=OBJECT_GRAPH_KEY)
    assert attributes(load(tmp_path / "small" / "m")) == ["w"]


def test_every_command_asks_the_graph_about_a_role_in_doubt(session, tmp_path):
    tf.get_variable("w", [])
    tf.get_variable("scale", [], trainable=False)
    session.run(tf.global_variables_initializer())
    prefix = tf.train.Saver().save(session, str(tmp_path / "m"))
    assert [each.name for each in tr.list_tensors(prefix, roles="statistic")] == ["scale"]
    assert tr.rewrite(prefix, tmp_path / "out", roles="statistic").restored == ("scale",)


def test_an_average_passes_over_what_the_roles_drop_from_any_input(steps, tmp_path):
    tr.rewrite(steps[1], tmp_path / "bare", roles="weight")
    tr.average([steps[0], tmp_path / "bare"], tmp_path / "mean", roles="weight")
    assert sorted(load(tmp_path / "mean")) == sorted(WEIGHTS)
    with pytest.raises(tr.CheckpointError, match="do not match: net/bn/moving_mean"):
        tr.average([steps[0], tmp_path / "bare"], tmp_path / "other", roles="weight,statistic")


@pytest.mark.parametrize("old", [[1.0, 2.0], [0.0, 0.0]])
def test_a_value_that_became_nan_is_no_small_change(cli, tmp_path, old):
    np.savez(tmp_path / "old", **{"a/w": old})
    np.savez(tmp_path / "new", **{"a/w": [old[0], np.nan]})
    paths = tmp_path / "old.npz", tmp_path / "new.npz"
    assert np.isnan(tr.diff(*paths).changed[0].relative_change)
    assert cli("diff", *paths, "--depth=1").rows == [["a", "1", "1", "nan"]]


def test_a_diff_offers_the_rename_that_would_line_the_names_up(cli, steps, tmp_path):
    tr.rewrite(steps[0], tmp_path / "moved", rename="net=model/net", roles="weight")
    paths = steps[0], tmp_path / "moved", "--roles=weight"
    assert "--rename==model" in cli("diff", *paths).err
    assert cli("diff", *paths, "--rename==model").status == 0
    assert "--rename" not in cli("diff", *steps).err


def test_an_empty_output_path_is_an_error(cli, steps):
    result = cli("diff", *steps, "--html=")
    assert result.status == 2 and "Expected a path, found ''" in result.err
