import os
import uuid
from pathlib import Path

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.places import corpus, corpus_folders
from tests.support.stock import assert_same, bits, floats, load, random_array, save, save_graph, tf

DATA = ".data-00000-of-00001"
EMA = "ExponentialMovingAverage"


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.parametrize("seed", range(6))
def test_what_we_write_is_byte_for_byte_what_tensorflow_writes(tmp_path, seed):
    random = np.random.RandomState(seed)
    values = {
        f"é/{dtype}/{n}": random_array(
            random, dtype, tuple(random.randint(4, size=random.randint(4)))
        )
        for dtype in stock.DTYPES
        for n in range(2)
    }
    ours, theirs = tr.write_checkpoint(tmp_path / "ours", values), save(tmp_path / "theirs", values)
    assert_same(load(ours), values)
    for suffix in (".index", DATA):
        assert Path(ours + suffix).read_bytes() == Path(theirs + suffix).read_bytes()


def test_an_index_of_many_blocks(tmp_path):
    values = {f"{n:04d}{'x' * 500}": np.int32(n) for n in range(2000)}
    assert_same(load(tr.write_checkpoint(tmp_path / "m", values)), values)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("v1", [False, True])
@pytest.mark.parametrize("dtype", [None, "float64"])
def test_partitioned_tensors_stay_sliced(tmp_path, seed, v1, dtype):
    random = np.random.RandomState(seed)
    values = floats(seed, e=tuple(random.randint(3, 90, size=3)))
    slices = {"e": (random.randint(3), [1, 2])}
    tr.rewrite(
        save(tmp_path / "in", values, v1, slices), tmp_path / "out", rename="e=f", dtype=dtype
    )
    expected = {"f": values["e"].astype(dtype or "float32")}
    assert_same(load(tmp_path / "out"), expected)
    assert (tmp_path / "out.index").read_bytes() == Path(
        save(tmp_path / "s", expected, False, {"f": slices["e"]}) + ".index"
    ).read_bytes()


@pytest.mark.parametrize("folder", corpus_folders(lambda _, expected: expected["has_values"]))
def test_tensorflow_reads_back_the_corpus(tmp_path, folder):
    original = tr.open_checkpoint(corpus(folder))
    tr.rewrite(original, tmp_path / "out")
    assert_same(load(tmp_path / "out"), {name: original.read(name) for name in original.index})


def test_write_checkpoint_takes_lists_and_text_and_refuses_the_rest(tmp_path):
    prefix = tr.write_checkpoint(
        f"{tmp_path}/new/", {"s": ["é", b"a\0"], "n": 3.0, "t": np.eye(2, 3).T}
    )
    assert prefix == str(tmp_path / "new/model.ckpt") and load(prefix)["s"].tolist() == [
        "é".encode(),
        b"a\0",
    ]
    assert bits(load(prefix)["t"]) == bits(np.eye(3, 2))
    for bad in (
        {},
        {"": 1},
        {"\0a": 1},
        {"a": None},
        {"a": [[1], [1, 2]]},
        {"a": np.datetime64(1, "D")},
    ):
        with pytest.raises(tr.Error):
            tr.write_checkpoint(tmp_path / "bad/m", bad)
    assert not (tmp_path / "bad").exists()


def test_ema_and_resetting_a_step_that_only_the_graph_knows(tmp_path, session):
    tf.add_to_collection("global_step", tf.Variable(9, trainable=False, name="counter"))
    w = tf.Variable([1.0], name="w")
    tf.Variable([5.0], name="frozen", trainable=False)
    tf.Variable([2.0], name=f"train/w/{EMA}", trainable=False)
    save_graph(session, tmp_path / "in")
    tr.rewrite(tmp_path / "in", tmp_path / "out", ema=True, reset_step=True)
    with tr.import_meta_graph(tmp_path / "out") as model:
        assert [model.value(name).sum() for name in ("counter", w.name, "frozen")] == [0, 2, 5]
    for options in ({"ema": True}, {"reset_step": True}):
        with pytest.raises(tr.PlanError):
            tr.rewrite(floats(w=(1,)), tmp_path / "none", **options)


def test_the_fixes_for_an_unknown_step_and_unknown_averages_work(tmp_path):
    values = {**floats(w=(1,), w__avg=(1,)), "n": np.int32(9)}
    with pytest.raises(tr.PlanError, match="(?s)--rename=avg=EMA.*step to global_step"):
        tr.rewrite(values, tmp_path / "a", ema=True, reset_step=True)
    tr.rewrite(values, tmp_path / "a", rename="avg=EMA,n=global_step", reset_step=True)
    plan = tr.rewrite(tmp_path / "a", tmp_path / "b", ema=True, exclude="**/EMA")
    assert_same(load(tmp_path / "b"), {"w": values["w/avg"], "global_step": np.int32(0)})
    assert "**/EMA: 1 variable" in str(plan)


def test_optimizer_slots_are_counted_and_pointed_to_their_flag(tmp_path):
    values = floats(a=(1,), a__Adam=(1,), b=(1,), b__Adam=(1,), lost__Adam=(1,))
    assert "3 variables" in str(tr.rewrite(values, tmp_path / "a", exclude="**/Adam"))
    del values["lost/Adam"]
    with pytest.raises(tr.PlanError, match="--strip_training_state"):
        tr.rewrite(values, tmp_path / "b", exclude="Adam")


def test_a_cast_leaves_a_float_step_alone(tmp_path):
    step = np.float32(100_001)
    tr.rewrite({"w": [1.0], "global_step": step}, tmp_path / "m", dtype="float16")
    assert_same(load(tmp_path / "m"), {"w": np.float16([1]), "global_step": step})


def test_a_cast_touches_floats_only_and_an_overflow_is_an_error(tmp_path):
    tr.rewrite({"w": [np.nan, 0.1], "n": [70000]}, tmp_path / "out", dtype="float16")
    assert_same(load(tmp_path / "out"), {"w": np.float16([np.nan, 0.1]), "n": np.int64([70000])})
    before = contents(tmp_path)
    with pytest.raises(tr.Error, match="w holds 70000.0"):
        tr.rewrite({"w": [70000.0]}, tmp_path / "out", dtype="float16", overwrite=True)
    assert contents(tmp_path) == before and len(os.listdir(tmp_path)) == 3


def test_variants_are_carried_over_as_bytes(tmp_path, session):
    iterator = tf.data.make_initializable_iterator(tf.data.Dataset.range(9))
    saver, following = (
        tf.train.Saver(
            [tf.data.experimental.make_saveable_from_iterator(iterator), tf.Variable(1, name="w")]
        ),
        iterator.get_next(),
    )
    session.run([iterator.initializer, tf.global_variables_initializer()])
    session.run(following)
    saver.save(session, str(tmp_path / "in"))
    session.run(following)
    tr.rewrite(tmp_path / "in", tmp_path / "out")
    assert "variant" in [tensor.dtype for tensor in tr.list_tensors(tmp_path / "out")]
    assert not tr.check(tmp_path / "out").findings and not tr.diff(
        tmp_path / "in", tmp_path / "out"
    )
    saver.restore(session, str(tmp_path / "out"))
    assert session.run(following) == 1


def test_an_object_based_checkpoint_stays_loadable_or_is_refused(tmp_path, session):
    w = tf.Variable([4.0])
    tracked = tf.train.Checkpoint(w=w)
    session.run(w.initializer)
    source = tracked.save(str(tmp_path / "in"))
    for options in ({"rename": "w=v"}, {"include": "w"}, {"dtype": "float16"}):
        with pytest.raises(tr.PlanError, match="object-based"):
            tr.rewrite(source, tmp_path / "out", **options)
    tr.rewrite(source, tmp_path / "plain", exclude="_CHECKPOINTABLE_OBJECT_GRAPH", dtype="float16")
    tr.rewrite(source, tmp_path / "out")
    w.load([0], session)
    tracked.restore(str(tmp_path / "out")).assert_consumed().run_restore_ops(session)
    assert session.run(w) == 4


def test_the_state_file_is_relative_and_keeps_its_entries(tmp_path):
    tf.train.update_checkpoint_state(str(tmp_path), str(tmp_path / "gone"))
    for _ in range(2):
        assert tr.rewrite({"w": 1}, tmp_path / "é", overwrite=True).notes == (
            f"Wrote {tmp_path / 'é'}.",
        )
    state = tf.train.get_checkpoint_state(str(tmp_path))
    assert list(state.all_model_checkpoint_paths) == [str(tmp_path / n) for n in ("gone", "é")]
    assert tf.train.latest_checkpoint(str(tmp_path)) == str(tmp_path / "é")
    assert (tmp_path / "checkpoint").read_text().count(str(tmp_path)) == 1
    (tmp_path / "checkpoint").write_text("my notes")
    with pytest.raises(tr.CheckpointError, match="cannot be parsed"):
        tr.write_checkpoint(tmp_path / "c", {"w": 1})
    assert (tmp_path / "checkpoint").read_text() == "my notes" and not list(tmp_path.glob("c.*"))


@pytest.mark.parametrize("v1", [False, True])
def test_nothing_is_lost(tmp_path, v1):
    source, old = (save(tmp_path / name, floats(w=(2,)), v1) for name in ("in", "out"))
    (tmp_path / "out.meta").write_bytes(b"stale")
    (tmp_path / "alias").symlink_to(tmp_path)
    before = contents(tmp_path)
    for output, overwrite, message in [
        (source, True, "an input"),
        (tmp_path / "alias/in", True, "an input"),
        (old, False, "exists"),
    ]:
        with pytest.raises(tr.CheckpointError, match=message):
            tr.rewrite(source, output, rename="w=v", overwrite=overwrite)
    assert contents(tmp_path) == before
    tr.rewrite(source, old, rename="w=v", overwrite=True)
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out" + DATA, "out.index"]


@pytest.mark.parametrize("options", [{}, {"dtype": "float64"}, {"link": True}])
def test_damage_never_gains_a_valid_checksum(tmp_path, options):
    source = save(tmp_path / "in", floats(w=(9,)))
    Path(source + DATA).write_bytes(bytes(36))
    with pytest.raises(tr.CheckpointError, match="is damaged"):
        tr.rewrite(source, tmp_path / "out", **options)
    assert not (tmp_path / "out.index").exists()


def test_link_shares_the_data_files(tmp_path):
    values = floats(a=(4,), b=(2,))
    source = save(tmp_path / "in", values, slices={"a": (0, [1])})
    tr.rename(source, tmp_path / "out", add_prefix="x_", link=True)
    assert os.path.samefile(source + DATA, tmp_path / f"out{DATA}")
    assert_same(load(tmp_path / "out"), {f"x_{name}": value for name, value in values.items()})
    tr.write_checkpoint(tmp_path / "out", {"other": 1}, overwrite=True)
    assert_same(load(source), values)
    with pytest.raises(tr.Error, match="no changed value"):
        tr.rewrite(source, tmp_path / "half", link=True, dtype="float16")


@pytest.mark.parametrize(
    "options",
    [{"exclude": "a"}, {"exclude": "z"}, {"include": "a"}, {"strip_training_state": True}],
)
def test_a_link_never_holds_what_was_left_out(tmp_path, caplog, options):
    values = floats(a=(4,), m=(4,), m__Adam=(4,), m__Adam_1=(4,), z=(4,))
    source = save(tmp_path / "in", values)
    plan = tr.rewrite(source, tmp_path / "out/m", link=True, **options)
    kept = {name: values[name] for name in plan.restored}
    assert_same(load(tmp_path / "out/m"), kept)
    assert (tmp_path / f"out/m{DATA}").stat().st_size == 16 * len(kept) < 16 * len(values)
    assert "The data is copied" in "".join(plan.notes) and not caplog.records


def test_a_link_never_passes_on_bytes_that_no_tensor_owns(tmp_path):
    source = save(tmp_path / "in", floats(w=(4,)))
    Path(source + DATA).write_bytes(Path(source + DATA).read_bytes() + b"dropped earlier")
    tr.rewrite(source, tmp_path / "out/m", link=True)
    assert (tmp_path / f"out/m{DATA}").stat().st_size == 16


@pytest.mark.parametrize("scheme", ["file", "ram"])
def test_writing_to_a_url(tmp_path, scheme):
    if scheme == "ram" and stock.TF1:
        pytest.skip("TensorFlow 1.15 has no ram://")
    directory = f"file://{tmp_path}" if scheme == "file" else f"ram://{uuid.uuid4().hex}"
    for seed in (0, 1):
        prefix = tr.write_checkpoint(f"{directory}/new/m", floats(seed, w=(3,)), overwrite=True)
    assert_same(load(prefix), floats(1, w=(3,)))
    tr.export(prefix, f"{directory}/o.npz")
    assert not tr.diff(f"{directory}/o.npz", f"{directory}/new")


def test_a_substring_can_remove_colon_zero_and_an_output_beside_its_input_is_noted(tmp_path):
    plan = tr.rename(save(tmp_path / "in", {"w:0": np.ones(1)}), tmp_path / "out", [":0"], [""])
    assert list(load(tmp_path / "out")) == ["w"] and "no state file is written" in plan.notes[0]


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 has no array of this rank")
def test_nothing_is_written_that_could_not_be_read_back(tmp_path):
    with pytest.raises(tr.Error, match="the rank of w is 33"):
        tr.write_checkpoint(tmp_path / "out" / "m", {"w": np.ones([1] * 33)})
    assert not (tmp_path / "out").exists()
