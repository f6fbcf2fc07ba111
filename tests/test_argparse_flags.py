"""The training flags in a trainer that uses argparse."""

import argparse
import json
import logging

import pytest
from absl import flags

import tf1_restore as tr
from tests.launch.model import BODY, save_old, training
from tests.support.stock import tf
from tf1_restore import restore_flags


@pytest.fixture
def old(tmp_path, monkeypatch, graph):
    monkeypatch.chdir(tmp_path)
    training()
    return save_old(tmp_path / "old")


def restorer_for(*words, prefix="", parser=None, **keywords):
    parser = parser or argparse.ArgumentParser()
    restore_flags.add_arguments(parser, prefix)
    args, _ = parser.parse_known_args(words)
    json.dumps(vars(args))  # as trainers do, to log their settings
    return restore_flags.from_arguments(args, argv=["train.py", *words], **keywords)


def test_the_flags_are_those_of_define():
    parser, values = argparse.ArgumentParser(), flags.FlagValues()
    restore_flags.add_arguments(parser, "ft")
    restore_flags.define("ft", values)
    assert set(vars(parser.parse_args([]))) == set(values)


def test_a_restore_shows_one_line_where_no_log_is_shown(old, session, capsys, caplog):
    restorer = restorer_for("--restore_from", "old", "--exclude=logits", "--restore_cast")
    assert sorted(restorer.restore(session).restored) == sorted(BODY)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Restores 5 of 13 variables") and line.endswith("old/model.ckpt-500")
    with caplog.at_level(logging.INFO):
        restorer.restore(session)
    assert "Restores 5 of" in caplog.text and not capsys.readouterr().err


def test_a_checkpoint_in_train_dir_wins(old, session):
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, "run/model.ckpt")
    restorer = restorer_for("--restore_from=old", "--exclude=logits", train_dir="run")
    assert restorer.plan.sources[0].endswith("run/model.ckpt")


def test_without_a_source_it_is_false_and_an_option_is_refused(old):
    assert not restorer_for()
    with pytest.raises(tr.Error, match="--exclude is set, but --restore_from is not"):
        restorer_for("--exclude=logits")


def test_a_slip_that_parse_known_args_lets_through_is_refused(old):
    with pytest.raises(tr.Error, match="Did you mean --restore_from"):
        restorer_for("--restore_form=old")


def test_a_binarys_own_flag_of_our_name_needs_a_prefix_and_is_then_no_slip(old):
    def own_parser():
        parser = argparse.ArgumentParser()
        parser.add_argument("--restore_from")
        return parser

    with pytest.raises(tr.Error, match='already has --restore_from.*prefix="ft_"'):
        restorer_for(parser=own_parser())
    ours = ["--ft_restore_from=old", "--ft_exclude=logits"]
    assert restorer_for("--restore_from=latest", *ours, prefix="ft_", parser=own_parser())
    values = flags.FlagValues()
    restore_flags.define("ft_", values)
    words = ["train.py", "--restore_from=latest", *ours]
    values(words, known_only=True)
    assert restore_flags.restorer(flag_values=values, argv=words)


def test_arguments_without_our_flags_are_refused():
    with pytest.raises(tr.Error, match="add_arguments"):
        restore_flags.from_arguments(argparse.Namespace(rate=1))
