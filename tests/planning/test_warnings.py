"""What a plan says of what it skips or leaves out, and whether its numbers are true."""

import json
import re

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.planning import plan, problem, taken
from tests.support.shapes import bert, resnet_50
from tf1_restore.core.index import Entry, Hints


def arrays(shapes):
    return {name: np.zeros(shape, "float32") for name, shape in shapes.items()}


def scoped(scope, count=20):
    return {f"{scope}layer_{n}/w": [n + 1] for n in range(count)}


def test_a_changed_scope_that_is_skipped_gets_counts_and_its_rename():
    target, source = {**scoped("new/"), "b": [1]}, {**scoped("old/"), "b": [1]}
    (warning,) = plan(target, source, on_missing="skip").warnings
    assert "20 of 21 variables" in warning.message and "--restore_rename=old=new " in warning.fix
    assert not plan(target, source, on_missing="skip", rename="old=new").warnings
    assert not plan(target, source, on_missing="skip", exclude="new").warnings


def test_all_skipping_is_one_record(session, caplog):
    from tests.support.stock import declare

    declare(arrays({"a": [1], "b": [2], "c": [3], "d": [4], "e": [5]}))
    sources = [arrays({"a": [1], "c": [9]}), arrays({"b": [2], "c": [8], "a": [7]})]
    tr.restore(session, sources, on_missing="skip", on_mismatch="skip")
    (record,) = [each for each in caplog.records if each.levelname == "WARNING"]
    assert "3 of 5 variables, 2 missing from the source and 1 of another" in record.getMessage()


def test_a_new_head_is_brief_and_is_not_offered_the_pretraining_head():
    head = {"output_weights": [2, 8], "output_bias": [2]}
    old_heads = {f"cls/seq_relationship/{name}": shape for name, shape in head.items()}
    source = {**bert(2, 8), **old_heads, "cls/predictions/output_bias": [30522]}
    (warning,) = plan({**bert(2, 8), **head}, source, on_missing="skip").warnings
    assert len(str(warning).splitlines()) == 4 and "rename" not in str(warning)
    assert sorted(warning.names) == sorted(head)


def split(shapes, listed):
    return [{n: s for n, s in shapes.items() if listed(n) == side} for side in (True, False)]


def test_statistics_that_a_list_leaves_behind_are_named():
    listed, unlisted = split(resnet_50(), lambda name: "moving" not in name)
    result = plan(listed, resnet_50(), unlisted)
    (only,) = result.problems
    assert set(only.names) == set(unlisted) and "not in the model" not in str(result)
    assert "106 statistics" in only.message and "conv1/BatchNorm/moving_mean" in str(only)
    assert not plan(listed, listed, unlisted).problems
    for said in ({"exclude": "moving_*"}, {"roles": "weight"}):
        result = plan(listed, resnet_50(), unlisted, **said)
        assert not result.problems and not result.warnings


def test_a_list_may_leave_out_whole_layers_and_training_state():
    rate = Entry((), "float32", Hints(trainable=False))
    graph = {**resnet_50(), "w": [1], "w/Adam": [1], "rate": rate}
    others = re.compile("block4|conv1/BatchNorm|Adam|rate")
    listed, unlisted = split(graph, lambda name: not others.search(name))
    result = plan(listed, graph, unlisted)
    assert not result.problems and not result.warnings
    assert "100%" in str(result) and "not in the model" not in str(result)


def test_other_untrained_state_of_a_restored_layer_is_named_too():
    unlisted = {
        "conv/bn/moving_mean": [2],
        "conv/u": Entry((2,), "float32", Hints(trainable=False)),
    }
    (only,) = plan("conv/w", {"conv/w": [2], **unlisted}, unlisted).problems
    assert only.names == tuple(unlisted)


def test_only_what_is_filled_is_counted(tmp_path):
    result = plan({"w": [1000]}, {"w": [1]}, overlap="w")
    assert "1 of 1,000 parameters (0.1%)" in str(tr.Plan.from_json(result.to_json()))
    assert "6 of 15 parameters" in str(plan({"w": [3, 5]}, {"w": [4, 2]}, overlap="w"))
    (tmp_path / "old").write_text("a\nb\n")
    (tmp_path / "new").write_text("x\nb\ny\n")
    words = {"w": (tmp_path / "old", tmp_path / "new")}
    assert "4 of 12 par" in str(plan({"w": [3, 4]}, {"w": [2, 4]}, vocabulary=words))
    assert "1 of 12 par" in str(plan({"w": [3, 4]}, {"w": [2, 1]}, vocabulary=words, overlap="w"))


@pytest.mark.parametrize("leaves", ["w", "w b c"])
@pytest.mark.parametrize("count", [11, 12, 40])
def test_a_shortened_list_adds_up(count, leaves):
    names = [f"v{n}/{leaf}" for n in range(count) for leaf in leaves.split()]
    missing = problem(" ".join([*names, "k"]), "k").splitlines()[1:-1]
    shapes = problem({name: [3] for name in names}, " ".join(names)).splitlines()
    for lines in (missing, [line for line in shapes if line.startswith("  ")]):
        counts = [re.search(r"(?:and |\()(\d+)(?: more|\))$", line) for line in lines]
        assert sum(int(each.group(1)) if each else 1 for each in counts) == len(names)


def test_one_source_in_two_parts_is_counted_once(tmp_path):
    path = tr.write_checkpoint(tmp_path / "m", arrays({"a": [1], "b": [1], "c": [1]}))
    parts = [tr.Part(path, include="a"), tr.Part(tmp_path, include="b")]
    assert tr.plan_restore(parts, arrays({"a": [1], "b": [1]})).unused == ("c",)
    assert tr.rewrite(parts, tmp_path / "out", dry_run=True).unused == ("c",)
    with pytest.raises(tr.PlanError, match="Sources 1 and 2 are the same") as error:
        tr.rewrite([path, path], tmp_path / "out")
    assert "Writes 3 tensors" in str(error.value.plan)


def test_two_sources_that_share_a_name_are_both_counted():
    sources = [arrays({"a": [1], "c": [1]}), arrays({"b": [1], "c": [1]})]
    assert "Unused in the source: 2" in str(tr.plan_restore(sources, arrays({"a": [1], "b": [1]})))


OURS = {"fc1/w": [3, 4], "fc2/w": [4, 4], "fc2/b": [4], "gain": [1, 1]}
THEIRS = {**OURS, "fc1/w": [4, 3]}


def test_a_square_matrix_beside_transposed_ones():
    (only,) = plan(OURS, THEIRS, transpose="fc1").problems
    assert only.names == ("fc2/w",) and "--restore_transpose=fc2/w " in only.fix
    assert plan(OURS, THEIRS).problems[1] == only
    for settled in (["fc1", "fc2"], ["fc1", "fc2=0,1"]):
        assert taken(OURS, THEIRS, transpose=settled)
    assert taken(OURS)


def test_a_square_matrix_goes_by_its_nearest_neighbours():
    ours = {"body/fc1/w": [3, 4], "body/fc2/w": [4, 4], "head/w": [4, 9]}
    assert taken(ours, {**ours, "head/w": [9, 4]}, transpose="head")
    assert "body/fc2/w" in problem(ours, {**ours, "body/fc1/w": [4, 3]}, transpose="fc1")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (OURS, THEIRS),
        (
            {"a/w": [3, 3, 2, 8], "conv/w": [3, 3, 8, 8]},
            {"a/w": [8, 2, 3, 3], "conv/w": [8, 8, 3, 3]},
        ),
        (bert(6, 8), {n: s[::-1] if "kernel" in n else s for n, s in bert(6, 8).items()}),
    ],
)
def test_a_transpose_that_fits_is_offered_and_no_reshape(ours, theirs):
    text = str(plan(ours, theirs))
    assert "reshape" not in text
    offer = [
        pattern
        for line in re.findall(r"Python: transpose=(\[.*\])", text)
        for pattern in json.loads(line)
    ]
    offer = list(dict.fromkeys(offer))
    result = plan(ours, theirs, transpose=offer)
    assert not result.problems
    assert {s.axes for a in result.assignments for s in a.steps} <= {(1, 0), (2, 3, 1, 0)}


def test_a_reshape_is_for_sizes_that_keep_their_order():
    assert "reshape" in problem({"w": [1, 1, 3, 4]}, {"w": [3, 4]})
    assert "reshape" not in problem({"w": [1, 1, 3, 4]}, {"w": [4, 3]})
    assert taken({"w": [1, 1, 3, 4]}, {"w": [3, 4]}, reshape="w")
    assert "scrambles" in problem({"w": [3, 4]}, {"w": [4, 3]}, reshape="w")
    assert "scrambles" in problem({"w": [1, 3, 4]}, {"w": [3, 4]}, reshape="w", transpose="w")
    assert taken({"w": [3, 4]}, {"w": [4, 3]}, reshape="w", transpose="w=0,1")


@pytest.mark.parametrize(
    ("saved", "towers", "options"),
    [
        ("net/", ["left/", "right/"], {}),
        ("net/", ["left/", "right/"], {"rename": "net=left"}),
        ("net/", ["left/", "right/"], {"rename": "net=left,net=right"}),
        ("net/", ["net/", "target/"], {"on_missing": "skip"}),
        ("", ["", "target/"], {}),
        ("net/", ["m/q/net/", "m/k/net/", "m/v/net/"], {}),
    ],
)
def test_one_source_into_several_towers_offers_parts_that_work(saved, towers, options):
    source = arrays(scoped(saved, 4))
    target = arrays({n: s for tower in towers for n, s in scoped(tower, 4).items()})
    lines = re.findall(r"(Part\(source.*\)),", str(tr.plan_restore(source, target, **options)))
    parts = [eval(line, {"Part": tr.Part, "source": source}) for line in lines]
    result = tr.plan_restore(parts, target)
    assert not result.problems and not result.unused
    assert result.origins == {t + n: saved + n for t in towers for n in scoped("", 4)}


def test_parts_are_not_offered_for_a_deeper_model_or_for_two_renamed_towers():
    assert "Part" not in problem(bert(3, 8), bert(2, 8))
    both = [{**scoped(one), **scoped(other)} for one, other in (("a/", "b/"), ("a/", "c/"))]
    assert "Part" not in problem(*both)


def test_only_untrained_variables_are_left_behind_by_a_list():
    frozen, trained = (Entry((2,), "float32", Hints(trainable=it)) for it in (False, True))
    unlisted = {"fc/u": frozen, "fc/b": trained, "fc/plain": [2]}
    (only,) = plan("fc/w", "fc/w fc/u fc/b fc/plain", unlisted).problems
    assert only.names == ("fc/u",)
