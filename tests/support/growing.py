"""Jobs whose size is one number. The tests count their calls, and the benchmark times them."""

from typing import Callable, NamedTuple

import numpy as np

import tf1_restore as tr
from tests.support import planning, stock
from tests.support.shapes import many_small
from tests.support.stock import tf


class Dimension(NamedTuple):
    title: str
    prepare: Callable  # takes the size and a directory, and gives the work
    size: int  # for the benchmark
    small: int = 0  # for the tests


def _zeros(shapes):
    return {name: np.zeros(shape, "float32") for name, shape in shapes.items()}


def plan_variables(count, directory):
    return lambda: planning.plan(many_small(count), exclude="group_0/layer_1")


def restore_variables(count, directory):
    values = _zeros(many_small(count))
    prefix = stock.save(directory / "m", values)
    stock.declare(values, initializer=tf.zeros_initializer())
    return lambda: tr.restore(tf.Session(), prefix)


def shared_initial_value(count, directory):
    values, shared = _zeros(many_small(count)), tf.zeros([8, 8])
    for name in values:
        tf.get_variable(name, initializer=shared)
    return lambda: tr.restore(tf.Session(), values)


def initialize_finalized(count, directory):
    values = _zeros(many_small(count))
    stock.declare(values, initializer=tf.zeros_initializer(), use_resource=False)
    tf.get_default_graph().finalize()
    first = next(iter(values))
    return lambda: tr.restore(tf.Session(), values, include=first, initialize_rest=True)


def _in_slices(count, directory, v1=False):
    value = np.ones((count, 4), "float32")
    return stock.save(directory / "m", {"w": value}, v1, {"w": (0, list(range(1, count)))})


def cast_slices(count, directory):
    prefix = _in_slices(count, directory)
    return lambda: tr.rewrite(prefix, directory / "out", dtype="float64")


def cast_v1_slices(count, directory):
    prefix = _in_slices(count, directory, v1=True)
    return lambda: tr.rewrite(prefix, directory / "out", dtype="float64")


def average_slices(count, directory):
    prefix = _in_slices(count, directory)
    return lambda: tr.average([prefix, prefix], directory / "out")


def in_shards(count, directory):
    """A tensor with a column in each shard, and its prefix."""
    value = stock.floats(w=(3, count))["w"]
    parts = [str(directory / f"part{n}") for n in range(count)]
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(
            [
                tf.raw_ops.SaveV2(
                    prefix=part,
                    tensor_names=["w"],
                    shape_and_slices=[f"3 {count} -:{n},1"],
                    tensors=[value[:, n : n + 1]],
                )
                for n, part in enumerate(parts)
            ]
        )
        prefix = str(directory / "m")
        session.run(
            tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=parts, destination_prefix=prefix, delete_old_dirs=False
            )
        )
    return value, prefix


def check_shards(count, directory):
    prefix = in_shards(count, directory)[1]
    return lambda: tr.check(prefix)


def average_inputs(count, directory):
    for step in range(count):  # each in a folder of its own, so that writing them is linear
        tr.write_checkpoint(directory / str(step) / f"m-{step}", {"w": np.float32([step])})
        for path in (directory / str(step)).glob("m-*"):
            path.rename(directory / path.name)
    (directory / "checkpoint").write_text(f'model_checkpoint_path: "m-{count - 1}"')
    return lambda: tr.average(directory, directory / "out/m", last=count)


def dead_patterns(count, directory):
    patterns = [f"absent_{n}" for n in range(count)]
    return lambda: planning.plan(many_small(10_000), exclude=patterns, on_unmatched="warn")


def offers_at_depth(depth, directory):
    source, target = (
        {"/".join(f"{word}{level}" for level in range(depth)) + f"/w{n}": (2,) for n in range(20)}
        for word in ("old", "new")
    )
    return lambda: planning.plan(target, source)


def spaces_in_a_mapping(count, directory):
    (directory / "map.txt").write_text(f"a{' ' * count}b\n")
    return lambda: planning.plan("b", "a", rename_file=directory / "map.txt")


def mapping_rows(count, directory):
    shapes = many_small(count)
    (directory / "map.txt").write_text("".join(f"{name},{name}2\n" for name in shapes))
    target = {f"{name}2": shape for name, shape in shapes.items()}
    return lambda: planning.plan(target, shapes, rename_file=directory / "map.txt")


def draw_variables(count, directory):
    return planning.plan(many_small(count))._repr_html_


def _saved_layers(count, directory):
    x = tf.placeholder(tf.float32, [None, 8])
    for n in range(count):
        x += tf.tanh(x @ tf.get_variable(f"l{n}/w", [8, 8]) + tf.get_variable(f"l{n}/b", [8])) / 8
    tf.identity(x, name="y")
    with tf.Session() as session:
        stock.save_graph(session, directory / "m")
    return str(directory / "m")


def compare_parallel_layers(count, directory):
    x = tf.placeholder(tf.float32, [None, 8])
    ends = [tf.nn.relu(x @ tf.get_variable(f"l{n}/w", [8, 8])) for n in range(count)]
    tf.concat(ends, 1, name="y")
    with tf.Session() as session:
        stock.save_graph(session, directory / "m")
    return lambda: tr.compare(directory, directory)


def on_layers(job):
    def prepare(count, directory):
        prefix = _saved_layers(count, directory)
        return lambda: job(prefix)

    return prepare


DIMENSIONS = [
    Dimension("variables: plan", plan_variables, 5000, 100),
    Dimension("variables: restore", restore_variables, 300),
    Dimension("variables: draw a plan", draw_variables, 5000),
    Dimension("variables with one initial value: restore", shared_initial_value, 100, 10),
    Dimension("ref variables, finalized: `initialize_rest`", initialize_finalized, 100),
    Dimension("slices: `rewrite --dtype`", cast_slices, 100, 20),
    Dimension("slices of a V1 tensor: `rewrite --dtype`", cast_v1_slices, 100, 60),
    Dimension("slices: `average`", average_slices, 100, 20),
    Dimension("shards: `check`", check_shards, 60, 10),
    Dimension("inputs: `average --last`", average_inputs, 200, 5),
    Dimension("patterns that match nothing, on 10,000 names", dead_patterns, 10),
    Dimension("depth: rename offers for 20 names", offers_at_depth, 6, 6),
    Dimension("spaces in a mapping's line", spaces_in_a_mapping, 20_000),
    Dimension("rows of a mapping", mapping_rows, 2000, 100),
    Dimension("layers of 20 nodes: `graph`", on_layers(tr.describe_graph), 50, 5),
    Dimension("layers: `import_meta_graph`", on_layers(tr.import_meta_graph), 50),
    Dimension("layers: `freeze`", on_layers(lambda path: tr.freeze(path, outputs="y")), 50),
    Dimension("layers: `compare`", on_layers(lambda path: tr.compare(path, path)), 50),
    Dimension("parallel layers: `compare`", compare_parallel_layers, 100, 20),
    Dimension(
        "layers: pair by structure",
        on_layers(lambda path: tr.plan_restore(path, f"{path}.meta", pair_by="structure")),
        50,
        5,
    ),
]
