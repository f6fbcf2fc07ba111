"""`min_coverage` and `plan.coverage`."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import assert_same, declare, floats, live, save, save_graph, tf
from tests.test_restore_flags import from_flags

VALUES = floats(body__w=(9, 10), head__w=(10,))


@pytest.fixture
def source(tmp_path, session):
    """The model has twice as many parameters again in Adam's slots."""
    tf.train.AdamOptimizer().minimize(
        sum(map(tf.reduce_sum, declare(VALUES))), tf.train.create_global_step()
    )
    session.run(tf.global_variables_initializer())
    return save(tmp_path / "m", VALUES)


def test_training_state_does_not_count(source, session):
    assert tr.restore(session, source, min_coverage=1).coverage == 1
    assert tr.restore(session, source, exclude="head", min_coverage=0.9).coverage == 0.9


def test_too_little_is_a_problem_that_gives_the_share_and_changes_nothing(source, session):
    before = live(session)
    with pytest.raises(
        tr.PlanError, match=r"90 of 100 parameters \(90%\).* asks for 91%"
    ) as raised:
        tr.restore(session, source, exclude="head", min_coverage=0.91)
    assert "excluded by head: 10 parameters in head/w" in str(raised.value)
    assert [problem.kind for problem in raised.value.plan.problems] == ["coverage"]
    assert_same(live(session), before)


def test_only_the_filled_part_of_a_variable_counts(source):
    smaller = {**VALUES, "body/w": VALUES["body/w"][:4]}
    with pytest.raises(tr.PlanError, match="filled in part: 50 parameters in body/w"):
        tr.Restorer(smaller, overlap="body", min_coverage=0.6)
    assert tr.Restorer(smaller, overlap="body", min_coverage=0.5).plan.coverage == 0.5


def test_several_sources_pass_together(source):
    parts = [tr.Part(source, include="body"), tr.Part(VALUES, include="head", min_coverage=1)]
    assert tr.Restorer(parts).plan.coverage == 1


def test_a_list_of_variables_cannot_hide_the_rest_of_the_graph(source):
    with pytest.raises(tr.PlanError, match="Only 10 of 100 parameters"):
        tr.Restorer(source, variables=tf.trainable_variables("head"), min_coverage=0.9)
    assert not tr.Restorer(source, variables=tf.trainable_variables(), min_coverage=1).plan.warnings


@pytest.mark.parametrize("share", [90, -0.1, "0.9", True, np.nan])
def test_a_share_is_a_number_from_0_to_1(source, share):
    with pytest.raises(tr.UsageError, match="from 0 to 1"):
        tr.Restorer(source, min_coverage=share)


def test_the_flag_wins_over_the_code(source):
    arguments = (f"--restore_from={source}", "--exclude=head")
    with pytest.raises(tr.PlanError, match="90%"):
        from_flags(*arguments, "--restore_min_coverage=0.95")
    assert from_flags(*arguments, "--restore_min_coverage=0", min_coverage=0.95)


def test_a_forgotten_source_does_not_pass(source):
    with pytest.raises(tr.UsageError, match="--restore_min_coverage=0"):
        from_flags(min_coverage=0.5)
    assert not from_flags("--restore_min_coverage=0", min_coverage=0.5)


def test_a_resumed_run_is_not_gated(source, session, tmp_path):
    save_graph(session, tmp_path / "run" / "model.ckpt")
    restorer = tr.Restorer(source, train_dir=tmp_path / "run", exclude="body", min_coverage=0.9)
    assert restorer.plan.coverage == 1


def test_a_stored_plan_has_its_coverage(source):
    assert tr.Plan.from_json(tr.Restorer(source, exclude="body").plan.to_json()).coverage == 0.1


def test_moving_averages_do_not_count(source):
    tf.train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables("body"))
    assert tr.Restorer(source, exclude="head").plan.coverage == 0.9
    assert tr.Restorer(source, roles="weight", min_coverage=1).plan.coverage == 1


def test_a_copy_within_a_session_does_not_count_what_it_reads(session):
    declare(floats(online__w=(3,), target__w=(3,), target__extra=(1,)))
    copier = tr.Copier(session, session, rename="online=target", exclude="extra", min_coverage=0.7)
    assert copier.plan.coverage == 0.75


def test_a_skipped_variable_of_unknown_size_must_be_excluded(source):
    tf.Variable(tf.zeros([1000]), shape=tf.TensorShape([None]), name="open", use_resource=True)
    with pytest.raises(tr.PlanError, match="cannot count open"):
        tr.Restorer(source, on_missing="skip", min_coverage=1)
    assert not tr.Restorer(source, exclude="open", min_coverage=1).plan.warnings


def test_a_float32_share_means_what_it_prints(source):
    assert tr.Restorer(source, exclude="body", min_coverage=np.float32(0.1)).plan.coverage == 0.1
