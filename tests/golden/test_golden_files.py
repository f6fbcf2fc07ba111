import json
import shutil

import numpy as np
import pytest

import tf1_restore as tr
from tests.golden.contents import PLANS, SLICED, WHOLE, plan_json
from tests.support.places import GOLDEN, RECORD
from tests.support.stock import assert_same, declare, live, load, save, tf

TENSORS = {**WHOLE, **SLICED}
WORDS = {"message", "fix", "details", "summary", "notes", "rules"}


def released(name):
    return (GOLDEN / f"{name}_plan.json").read_text()


def decisions(value):
    """A plan's JSON without the sentences, which a later version may word better."""
    if isinstance(value, dict):
        if value.get("kind") == "overlap":
            value = {**value, "runs": []}  # the release did not say how much an overlap fills
        return {key: None if key in WORDS else decisions(item) for key, item in value.items()}
    return list(map(decisions, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("name", PLANS)
def test_a_released_plan_opens_whole(name):
    assert json.loads(tr.Plan.from_json(released(name)).to_json()) == json.loads(released(name))


@pytest.mark.parametrize("name", PLANS)
def test_the_same_job_gets_the_released_plan(tmp_path, name):
    today = json.loads(plan_json(name, tmp_path))
    assert decisions(today) == decisions(json.loads(released(name)))


def test_a_released_plan_answers_as_it_did():
    plan = tr.Plan.from_json(released("restore"))
    assert plan.sources == ("/data/source", "/data/second")
    assert plan.origins["new/kernel"] == "old/kernel" and "spare" in plan.unused
    assert plan.skipped["logits/w"] == "excluded by logits"
    assert [(each.kind, each.names) for each in plan.problems] == [
        ("missing", ("absent",)),
        ("mismatch", ("unfit",)),
    ]
    assert "vocabulary on axis 0: 3 tokens kept, 1 new" in str(plan)


def test_the_released_plans_use_every_key_and_step():
    plans = [json.loads(released(name)) for name in PLANS]
    rows = [row for plan in plans for row in plan["restored"]]
    steps = [step for row in rows for step in row["steps"]]
    for records in (plans, rows, steps, plans[0]["problems"], plans[0]["unused"]):
        assert [key for key in records[0] if not any(each[key] for each in records)] == []
    kinds = "transpose reshape input_channels vocabulary overlap zero"
    assert {step["kind"] for step in steps} == set(kinds.split())


def test_stock_tensorflow_reads_the_released_checkpoint():
    assert_same(load(tf.train.latest_checkpoint(str(GOLDEN))), TENSORS)


def test_the_released_checkpoint_opens_whole(tmp_path):
    checkpoint = tr.open_checkpoint(GOLDEN)
    values = {name: checkpoint.read(name) for name in checkpoint.index if name != "net/bfloat16"}
    assert_same(values, {name: TENSORS[name] for name in TENSORS if name != "net/bfloat16"})
    assert {each.name for each in tr.check(GOLDEN).findings} == {"net/not_finite"}
    tr.rewrite(GOLDEN, tmp_path / "again")
    assert_same(load(tmp_path / "again"), TENSORS)


def test_the_released_checkpoint_restores_into_other_partitions(session):
    tf.get_variable("embedding", [5, 3], partitioner=tf.fixed_size_partitioner(2))
    tf.get_variable("net/bfloat16", [2], tf.bfloat16, tf.zeros_initializer(), use_resource=True)
    tr.restore(session, GOLDEN)
    top, bottom = np.split(SLICED["embedding"], [3])
    parts = {"embedding/part_0": top, "embedding/part_1": bottom}
    assert_same(live(session), {**parts, "net/bfloat16": WHOLE["net/bfloat16"]})


def test_the_released_record_is_diffed_and_guards_its_run(tmp_path, graph):
    record = tmp_path / "restore.json"
    record.write_text(RECORD.read_text().replace("/data", json.dumps(str(GOLDEN))[1:-1]))
    values = {"table": SLICED["embedding"].T, "head": np.ones(2, "float32")}
    unmoved = tr.diff(record, save(tmp_path / "model.ckpt-0", values))
    assert (unmoved.same, unmoved.fresh, bool(unmoved)) == (("table",), ("head",), False)
    declare(values)
    moved = shutil.copytree(GOLDEN, tmp_path / "moved")
    assert tr.Restorer(moved, train_dir=tmp_path).plan.coverage == 1
    with pytest.raises(tr.Error, match="began from"):
        tr.Restorer(save(tmp_path / "moved" / "other", values), train_dir=tmp_path)
