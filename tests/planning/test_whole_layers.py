"""A layer is restored whole, or the plan has a problem."""

import json
import re

import pytest

import tf1_restore as tr
from tests.support.planning import plan, plan_of_parts
from tests.support.quiet import warnings_in
from tests.support.shapes import bert, resnet_50
from tests.support.stock import save_graph, tf

KERNEL, VECTOR = [3, 4], [4]


@pytest.mark.parametrize(
    ("model", "extra"),
    [
        ({"fc/kernel": KERNEL}, "fc/bias"),
        ({"conv/BatchNorm/beta": VECTOR}, "conv/BatchNorm/gamma"),
        ({"conv/weights": KERNEL}, "conv/BatchNorm/beta"),
        ({"fc/w": KERNEL, "fc/b": VECTOR}, "fc/layer_scale"),
        ({"W1": KERNEL, "W2": [4, 2], "b2": [2]}, "b1"),
        ({"net/fc_weights": KERNEL}, "net/fc_bias"),
    ],
)
def test_a_tensor_of_a_restored_layer_needs_a_variable_or_an_exclude(model, extra):
    source = {**model, extra: VECTOR}
    (only,) = plan(model, source).problems
    assert only.names == (extra,)
    offer = json.loads(re.search(r"Python: exclude=(\[.*\])", only.fix)[1])
    result = plan(model, source, exclude=offer)
    assert set(result.restored) == set(model) and not result.problems and not result.warnings


def test_many_tensors_get_one_pattern_and_a_renamed_scope_is_followed():
    source = resnet_50()
    model = {n.replace("resnet_v1_50", "net"): s for n, s in source.items() if "gamma" not in n}
    (only,) = plan(model, source, rename="resnet_v1_50=net").problems
    assert len(only.names) == 53 and 'exclude=["**/gamma"]' in only.fix


@pytest.mark.parametrize(
    "extra",
    [
        {"head/kernel": [4, 2], "head/bias": [2]},
        {"fc/kernel/Adam": KERNEL, "fc/kernel/my_slot": KERNEL, "global_step": []},
        {"fc/w_1": [4, 4], "fc/b_1": VECTOR},
        {"fc/inner/kernel": [4, 4], "fc/inner/bias": VECTOR},
        {"W2": [4, 4], "b2": VECTOR},
    ],
    ids=["a head", "training state", "a numbered layer", "a layer inside", "flat names"],
)
def test_other_layers_and_training_state_may_stay_unused(extra):
    model = {"fc/kernel": KERNEL, "fc/bias": VECTOR, "W1": KERNEL, "b1": VECTOR}
    result = plan(model, {**model, **extra})
    assert not result.problems and not result.warnings


def test_berts_heads_and_a_shallower_model_are_no_problem():
    heads = {"cls/predictions/output_bias": [99], "cls/seq_relationship/output_weights": [2, 8]}
    assert not plan(bert(1, 8), {**bert(2, 8), **heads}).problems


def test_a_layer_may_come_from_two_sources():
    model = {"fc/kernel": KERNEL, "fc/bias": VECTOR}
    result = plan_of_parts(model, (model, {"exclude": "bias"}), (model, {"include": "bias"}))
    assert len(result.restored) == 2 and not result.problems


def network(extra=None):
    x = tf.placeholder(tf.float32, [None, 3])
    if extra == "before the first layer":
        x = x - tf.get_variable("centre", [3])
    kernel = tf.get_variable("first", KERNEL)
    if extra == "on the kernel":
        kernel = kernel + tf.get_variable("down", [3, 1]) @ tf.get_variable("up", [1, 4])
    x = x @ kernel
    if extra == "between layers":
        x = tf.maximum(x, x * tf.get_variable("slope", VECTOR))
    y = x @ tf.get_variable("second/w", [4, 4])
    if extra == "a norm after the last layer":
        y * tf.rsqrt(tf.get_variable("spread", VECTOR))
    if extra == "in the loss":
        tf.reduce_sum(
            (y - tf.gather(tf.get_variable("second/centres", [9, 4]), tf.argmax(y, 1))) ** 2
        )
    if extra == "a further block":
        (x + y) * tf.rsqrt(tf.get_variable("spread", VECTOR)) @ tf.get_variable("third", [4, 4])
    if extra == "a head":
        y @ tf.get_variable("third", [4, 2]) + tf.get_variable("other", [2])
    if extra == "outside the forward pass":
        tf.get_variable("second/usage", VECTOR, trainable=False).assign_add(y[0])


@pytest.mark.parametrize(
    ("extra", "lost"),
    [
        ("on the kernel", ["down", "up"]),
        ("between layers", ["slope"]),
        ("before the first layer", ["centre"]),
        ("a norm after the last layer", ["spread"]),
        ("in the loss", []),
        ("a further block", []),
        ("a head", []),
        ("outside the forward pass", []),
    ],
)
def test_the_graph_shows_what_belongs_to_a_layer_whatever_its_name(tmp_path, caplog, extra, lost):
    with tf.Graph().as_default(), tf.Session() as session:
        network(extra)
        save_graph(session, tmp_path / "m")
    with tf.Graph().as_default():
        network()
        if lost:
            with pytest.raises(tr.PlanError) as raised:
                tr.Restorer(tmp_path / "m")
            assert sorted(raised.value.plan.problems[0].names) == lost
        assert tr.Restorer(tmp_path / "m", exclude=lost).plan.coverage == 1
    assert not warnings_in(caplog)
