import dataclasses
import json
import pickle

import pytest

import tf1_restore as tr
from tests.support.planning import plan, plan_of_parts, problem, taken
from tests.support.shapes import resnet_50
from tf1_restore.core.index import Entry, Hints

EMA = "ExponentialMovingAverage"


def test_all_problems_come_at_once():
    result = plan({"a": [1], "b": [1], "c": [1], "head": [5]}, {"head": [1001]}, exclude="typo")
    dead, missing, mismatch = result.problems
    assert (dead.kind, missing.names) == ("unmatched", ("a", "b", "c"))
    assert "[5] in the model, [1001] in the source" in str(mismatch)
    assert str(result).startswith("3 problems")


def test_skipping_is_on_request_and_has_reasons():
    target, source = {"a": [1], "b": [1], "c": [2]}, {"a": [1], "c": [3], "d": [4]}
    result = plan(target, source, on_missing="skip", on_mismatch="skip")
    assert (result.problems, result.restored, result.unused) == ((), ("a",), ("c", "d"))
    assert result.skipped == {"b": "missing from the source", "c": "shape or dtype mismatch"}


@pytest.mark.parametrize(
    "options", [{"on_missing": "skip"}, {"exclude": "*"}, {"include": "x", "on_unmatched": "warn"}]
)
def test_restoring_nothing_is_a_problem_under_every_option(options):
    assert "Nothing would be restored" in problem("new/w", "old/w", **options)


def test_a_dtype_needs_cast_and_a_string_never_casts():
    double, text = {"w": Entry((2,), "float64")}, {"w": Entry((2,), "string")}
    assert "cast" in problem("w", double)
    assert taken("w", double, cast=True) == "w"
    assert "string" in problem("w", text, cast=True)


def test_ema_takes_shadows_and_a_trainable_weight_must_have_one():
    frozen = Entry((2,), "float32", Hints(trainable=False))
    target = {"w": [2], "frozen": frozen, "bn/moving_mean": [2]}
    result = plan(target, f"w t/w/{EMA} frozen bn/moving_mean", ema=True)
    assert result.origins == {
        "w": f"t/w/{EMA}",
        "frozen": "frozen",
        "bn/moving_mean": "bn/moving_mean",
    }
    assert "b (has no moving average" in problem("w b", f"w b w/{EMA}", ema=True)
    assert plan("w", f"w/{EMA}", ema=True).origins == {"w": f"w/{EMA}"}
    assert "could be" in problem("w", f"w w/{EMA} w/{EMA}_1", ema=True)


def test_the_step_is_the_step_under_any_name():
    target = {"w": [1], "Variable_4": Entry((), "int64", Hints(role="step"))}
    source = {"w": [1], "global_step": Entry((), "int64")}
    assert taken(target, source) == "w"
    assert plan(target, source, training_state=True).origins["Variable_4"] == "global_step"


def test_restored_scalars_are_named():
    rate = Entry((), "float32", Hints(trainable=False))
    assert "temperature" in plan({"w": [1], "temperature": rate}).notes[0]


@pytest.mark.parametrize("name", ["Variable_3", "dense_1/kernel", "net/Conv_1/weights"])
def test_automatic_names_get_a_note(name):
    assert "build order" in str(plan(name))
    assert not plan("layer_1/kernel").notes


def test_resnet_50_fits_one_screen():
    target = resnet_50(5)
    slots = {f"{n}/{s}": shape for n, shape in target.items() for s in ("Adam", "Adam_1")}
    text = str(plan({**target, **slots}, resnet_50(), include="resnet", exclude="logits"))
    assert len(text.splitlines()) <= 24 and max(map(len, text.splitlines())) <= 80
    assert "265 of 801 variables" in text and "(99.9%)" in text


def test_control_characters_in_names_are_shown():
    assert "\x1b" not in str(plan({"a\x1b[2J": [1], "b\x1b": [1]}, {"a\x1b[2J": [2], "c\x1b": [1]}))


def test_a_plan_is_a_frozen_value_that_survives_json_and_pickle():
    result = plan({"a": [3], "b": [1], f"a/{EMA}": [3]}, {"a": [2], "c": [9]}, overlap="a")
    copy = tr.Plan.from_json(result.to_json())
    assert copy == result != plan("a") and hash(copy) == hash(result) and str(copy) == str(result)
    assert pickle.loads(pickle.dumps(tr.PlanError(result))).plan == result
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.problems = ()


VERSION_1 = """{"format_version": 1, "action": "restore", "sources": ["ckpt"], "notes": ["n"],
"problems": [{"kind": "missing", "message": "m", "fix": "f", "names": ["b"], "details": ["b"]}],
"warnings": [], "rules": ["overlap a: a (1 variable)"],
"restored": [{"name": "a", "source": 0, "key": "a:0", "shape": [3], "dtype": "float32",
  "source_dtype": "float64", "role": "weight", "seeded_from": null, "steps": [
  {"kind": "vocabulary", "shape": [3], "summary": "s", "axes": [0], "runs": [[0, 1, 2]]}]}],
"skipped": [{"name": "b", "shape": [], "role": "weight", "reason": "r"}],
"unused": [{"source": 0, "key": "c", "reason": "not in the model"}]}"""


def test_format_version_1_opens_whole():
    assert json.loads(tr.Plan.from_json(VERSION_1).to_json()) == json.loads(VERSION_1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not a plan"),
        ("[]", "not a plan"),
        ('{"format_version": 3}', "Upgrade"),
        ('{"format_version": 1}', "lacks the key"),
        (VERSION_1.replace("[3]", '"3"'), "expected list"),
    ],
)
def test_bad_json_is_an_error(text, message):
    with pytest.raises(tr.Error, match=message):
        tr.Plan.from_json(text)


def test_a_shadow_is_not_given_to_a_weight_whose_name_is_a_tail_of_its_own():
    assert "1 variable is missing" in problem("k head/k", f"k head/k/{EMA}", ema=True)


def test_a_step_of_another_name_is_noted_and_never_goes_to_two():
    step = Entry((), "int64")
    result = plan({"global_step": step}, {"warmup/step": step}, training_state=True)
    assert "taken from warmup/step" in str(result)
    two = {"global_step": step, "disc/global_step": step}
    assert "disc/global_step" in problem(two, {"global_step": step}, training_state=True)


def test_each_unused_tensor_has_its_reason():
    source = f"w w/Adam head online target old old/{EMA} _CHECKPOINTABLE_OBJECT_GRAPH"
    result = plan("w head target", source, exclude="head", rename="online=target")
    assert {row.key: row.reason for row in result.leftovers} == {
        "w/Adam": "training state",
        "head": "its variable is skipped",
        "target": "displaced by a rename",
        "old": "not in the model",
        f"old/{EMA}": "moving average",
        "_CHECKPOINTABLE_OBJECT_GRAPH": "bookkeeping",
    }
    assert plan("w", f"w w/{EMA}", ema=True).leftovers[0].reason == "its moving average is taken"


def test_two_different_sources_that_claim_one_variable_are_not_called_the_same():
    (conflict,) = plan_of_parts("a b", ("a b", {}), ("b", {})).problems
    assert conflict.details == ("b: sources 1 and 2",) and "the same" not in conflict.fix
