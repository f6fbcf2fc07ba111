"""The benchmarks' models, and their checkpoints."""

import functools
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np

from tests.support import shapes


def _deep_shapes(layers, width=8):
    leaves = {"w": (width, width), "b": (width,)}
    return {f"layer_{n}/{leaf}": shape for n in range(layers) for leaf, shape in leaves.items()}


SHAPES = {
    "resnet": shapes.resnet_50,
    "resnet_layers": shapes.resnet_50,
    "resnet_training": shapes.resnet_50,
    "bert": shapes.bert,
    "bert_8": lambda: shapes.bert(layers=8),
    "agent": lambda: {f"online/{name}": shape for name, shape in _deep_shapes(15).items()},
    "small": lambda: shapes.many_small(5000),
    "many": lambda: shapes.many_small(50_000),
    "towers": lambda: {f"t{n}/{name}": s for n in range(10) for name, s in shapes.bert().items()},
    "huge": lambda: {"embedding": (600_000, 1000)},
    "table": lambda: {"embedding": (50_000, 1000)},
    **{f"deep_{n}": functools.partial(_deep_shapes, n) for n in (300, 3000)},
    **{f"wide_{n}": functools.partial(_deep_shapes, n) for n in (100, 1000)},
    "dense": functools.partial(_deep_shapes, 100, 512),
}
_WITH_A_TWIN = ("bert", "small", "many", "towers")  # for `diff` and `plan`
_WITHOUT_A_GRAPH = ("many", "towers", "huge", "table")


def tensorflow():
    import tensorflow.compat.v1 as tf

    return tf


def byte_size(model):
    return sum(4 * int(np.prod(shape)) for shape in SHAPES[model]().values())


def declare(model):
    """Vectors start as constants and kernels as random numbers, as in the real models."""
    tf = tensorflow()
    variables = [
        tf.get_variable(
            name,
            shape,
            initializer=tf.ones_initializer() if len(shape) == 1 else None,
            trainable="moving_" not in name,
        )
        for name, shape in SHAPES[model]().items()
    ]
    if model.startswith("resnet_"):
        logits = _resnet_layers({v.op.name.partition("/")[2]: v for v in variables})
    if model == "resnet_training":
        loss = tf.losses.sparse_softmax_cross_entropy(tf.placeholder(tf.int32, [None]), logits)
        tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
    if model.startswith("deep"):  # equal residual blocks, which only their position tells apart
        x = tf.placeholder(tf.float32, [None, 8])
        for kernel, bias in zip(variables[::2], variables[1::2]):
            x += tf.nn.relu(tf.matmul(x, kernel) + bias)
    if model.startswith("wide"):  # equal layers side by side
        x = tf.placeholder(tf.float32, [None, 8])
        pairs = zip(variables[::2], variables[1::2])
        tf.concat([tf.nn.relu(tf.matmul(x, w) + b) for w, b in pairs], 1, name="output")
    if model == "dense":
        x = tf.placeholder(tf.float32, [None, 512])
        for kernel, bias in zip(variables[::2], variables[1::2]):
            x = tf.tanh(tf.matmul(x, kernel) + bias)
        tf.identity(x, "output")
    return variables


def _resnet_layers(variables):
    tf = tensorflow()

    def conv(x, scope, stride=1):
        x = tf.nn.conv2d(x, variables[f"{scope}/weights"], [1, stride, stride, 1], "SAME")
        leaves = ("gamma", "beta", "moving_mean", "moving_variance")
        statistics = [variables[f"{scope}/BatchNorm/{leaf}"] for leaf in leaves]
        return tf.nn.fused_batch_norm(x, *statistics, is_training=False)[0]

    x = tf.nn.relu(conv(tf.placeholder(tf.float32, [None, None, None, 3]), "conv1", 2))
    x = tf.nn.max_pool(x, 3, 2, "SAME")
    for unit in (name.rpartition("/conv3/")[0] for name in variables if "conv3/weights" in name):
        first = f"{unit}/shortcut/weights" in variables
        stride = 2 if first and not unit.startswith("block1") else 1
        inner = tf.nn.relu(conv(tf.nn.relu(conv(x, f"{unit}/conv1")), f"{unit}/conv2", stride))
        shortcut = conv(x, f"{unit}/shortcut", stride) if first else x
        x = tf.nn.relu(conv(inner, f"{unit}/conv3") + shortcut)
    logits = tf.matmul(tf.reduce_mean(x, [1, 2]), tf.squeeze(variables["logits/weights"]))
    return tf.add(logits, variables["logits/biases"], name="output")


def write(model, prefix):
    """The checkpoint, and a fine-tuned twin in which the last quarter of the tensors has moved."""
    os.makedirs(os.path.dirname(prefix), exist_ok=True)
    if model in _WITHOUT_A_GRAPH:
        _write_ramps(SHAPES[model](), prefix, model in _WITH_A_TWIN)
        if model == "table":
            _write_other_formats(SHAPES[model](), prefix)
        return
    tf = tensorflow()
    with tf.Graph().as_default(), tf.Session() as session:
        variables = declare(model)
        if not model.startswith(("resnet_", "deep", "wide", "dense")):
            tf.add_n([tf.reduce_sum(variable) for variable in variables], name="output")
        session.run(tf.global_variables_initializer())
        saver = tf.train.Saver(save_relative_paths=True)
        saver.save(session, prefix)
        if model in _WITH_A_TWIN:
            session.run([v.assign(v * 1.01) for v in variables[len(variables) * 3 // 4 :]])
            saver.save(session, prefix + "-tuned", write_meta_graph=False, write_state=False)


def _ramp(shape, top):
    """One row stands for all, so that it takes no memory."""
    return np.broadcast_to(np.linspace(top, 0, shape[-1], dtype="float32"), shape)


def _write_other_formats(model, prefix):
    import h5py

    values = {name: _ramp(shape, 1).copy() for name, shape in model.items()}
    np.savez(prefix + ".npz", **values)
    Path(prefix + ".pkl").write_bytes(pickle.dumps(values, 4))
    with h5py.File(prefix + ".h5", "w") as file:
        file.update(values)
    with zipfile.ZipFile(prefix + ".zip", "w") as archive:
        for number in range(100_001):
            archive.writestr(str(number), b"")


def _write_ramps(model, prefix, with_twin):
    import tf1_restore

    for suffix, moved in [("", 1), ("-tuned", 1.01)][: 1 + with_twin]:
        values = {
            name: _ramp(shape, moved if n >= len(model) * 3 // 4 else 1)
            for n, (name, shape) in enumerate(model.items())
        }
        tf1_restore.write_checkpoint(prefix + suffix, values, overwrite=True)
