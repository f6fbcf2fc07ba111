import pytest

from tests.support.planning import index
from tf1_restore.core.index import Entry, Hints
from tf1_restore.planning.roles.classify import classify
from tf1_restore.storage.checkpoint.object_graph import with_object_hints


@pytest.mark.parametrize(
    ("name", "shape", "role"),
    [
        ("net/w/Adam_1", [3], "optimizer"),
        ("OptimizeLoss/net/w/Momentum", [3], "optimizer"),
        ("net/w/adam_m", [3], "optimizer"),
        ("net/w_slot_vr", [1], "optimizer"),
        ("training/Adam/net/w/m", [3], "optimizer"),
        ("Adam/v/net/w", [3], "optimizer"),
        ("train/beta2_power_1", [], "optimizer"),
        ("Adam/iter", [], "optimizer"),
        ("train/net/w/ExponentialMovingAverage", [3], "moving_average"),
        ("loss/ExponentialMovingAverage", [], "statistic"),
        ("net/bn/moving_variance", [3], "statistic"),
        ("tower/global_step", [], "step"),
        # Weights that only look like slots.
        ("net/Adam", [3], "weight"),
        ("net/w/Momentum", [4], "weight"),
        ("net/w/v", [3], "weight"),
        ("net/w/mask", [3], "weight"),
        ("Momentum/kernel", [3], "weight"),
        ("beta1_power", [3], "weight"),
    ],
)
def test_role_by_name_and_shape(name, shape, role):
    assert classify(index({"net/w": [3], name: shape}))[name].role == role


def test_a_trainable_variable_is_never_a_slot():
    trainable = Entry((3,), "float32", Hints(trainable=True))
    assert classify(index({"w": [3], "w/Adam": trainable}))["w/Adam"].role == "weight"


def test_the_average_of_a_slot_is_optimizer_state_and_follows_the_weight():
    name = "w/Adam/ExponentialMovingAverage"
    assert classify(index(f"w w/Adam {name}"))[name][:2] == ("optimizer", "w")


COUNTER = Entry((), "int64")
WEIGHTS = {"net/w": [3, 2], "net/b": [2]}


@pytest.mark.parametrize(
    "state",
    [
        {"net/w/adafactor_vr": [3], "net/w/adafactor_vc": [2], "net/b/adafactor_v": [2]},
        {"train/net/w/Adafactor": [3], "train/net/w/Adafactor_1": [2]},
        {"net/w/AdamOptimizer": [3, 2], "net/b/d_optim_1": [2], "net/b/RMSPropOptimizer": [2]},
        {"net/w/t_0/Adagrad": [3, 2], "net/b/t/b/part_0/Ftrl_1": [2]},
        {"training/Adam/Variable_3": [3, 2], "training_1/Adam/vhat_0": [1]},
        {"RAdam/iterations": COUNTER, "RAdam/lr": [], "training/RAdam/m_0_1": [2]},
        {"mine/iter": COUNTER, "mine/decay": [], "mine/net/w/m": [3, 2]},
        {"net/w/x": [3, 2], "net/w/x_1": [3, 2], "net/b/x": [2], "net/b/x_1": [2]},
        {"net/w/x_m": [3, 2], "net/w/x_v": [3, 2], "net/b/x_m": [2], "net/b/x_v": [2]},
        {"current_loss_scale": [], "good_steps": COUNTER},
        {"t/loss_scale": [], "t/good_steps": COUNTER, "t/bad_steps": COUNTER},
    ],
    ids=lambda state: next(iter(state)),
)
def test_optimizer_state_by_shapes_and_siblings(state):
    roles = {name: kin.role for name, kin in classify(index({**WEIGHTS, **state})).items()}
    assert roles == {**dict.fromkeys(WEIGHTS, "weight"), **dict.fromkeys(state, "optimizer")}


@pytest.mark.parametrize(
    "lookalikes",
    [
        {"net/w/mask": [3, 2], "net/b/mask": [2]},
        {"net/w/lambda": [3, 2], "net/w/option": [3, 2], "net/w/adapter": [3, 2]},
        {"net/w/lora": [3, 2], "net/w/lora_1": [3, 2]},
        {"net/w/t_0/Adagrad": [4], "net/w/layer_0/Adagrad": [3, 2], "other/adafactor_v": [2]},
        {"training/dense/Variable": [2], "training/Adam/Variable": [7], "Adam/Variable": [2]},
        {"momentum/encoder/net/w": [3, 2], "Momentum/key/net/w": [3, 2], "att/v/net/b": [2]},
        {"loss_scale": [], "decay": [], "mine/net/w/m": [3, 2]},
    ],
    ids=lambda names: next(iter(names)),
)
def test_weights_that_resemble_optimizer_state(lookalikes):
    assert {kin.role for kin in classify(index({**WEIGHTS, **lookalikes})).values()} == {"weight"}


def test_an_object_based_optimizer_under_any_attribute():
    state = {
        "g_opt/iter": COUNTER,
        "g_opt/learning_rate": [],
        "g_opt/loss_scale/good_steps": COUNTER,
        "g_opt/_variables/2": [2],
    }
    weights = {"model/scale": [], "g_opt/_trainable_variables/0": []}
    keys = {f"{n}/.ATTRIBUTES/VARIABLE_VALUE": shape for n, shape in {**state, **weights}.items()}
    roles = [kin.role for kin in classify(with_object_hints(index(keys))).values()]
    assert roles == ["optimizer"] * 4 + ["weight"] * 2


@pytest.mark.parametrize(
    ("entries", "role"),
    [
        ({"step": Entry((), "int64")}, "step"),
        ({"step": Entry((2,), "int64")}, "weight"),
        ({"step": Entry((), "float32")}, "weight"),
        ({"global_step": Entry((1,), "int64")}, "step"),
        ({"global_step": Entry((2,), "int64")}, "weight"),
        ({"count": Entry((), "int64")}, "statistic"),
        # A Keras optimizer is known by an integer counter beside its settings.
        ({"mine/decay": (), "mine/iter": Entry((), "int64")}, "optimizer"),
        ({"mine/decay": (), "mine/iter": ()}, "weight"),
        ({"mine/decay": (), "mine/count": Entry((), "int64")}, "weight"),
        ({"net/decay": Entry((), "float32", Hints(trainable=True))}, "weight"),
        # Slots in pairs have one shape.
        ({"a/x": [2], "a/x_1": [2], "a": [2], "b": [2], "b/x": [2], "b/x_1": [2]}, "optimizer"),
        ({"a/x": [2], "a/x_1": [2], "a": [2], "b": [2], "b/x": [3], "b/x_1": [2]}, "weight"),
    ],
)
def test_the_role_of_the_first_among_its_neighbours(entries, role):
    assert classify(index(entries))[next(iter(entries))].role == role
