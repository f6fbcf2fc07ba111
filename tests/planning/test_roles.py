import pytest

from tests.support.planning import index
from tf1_restore.planning.index import Entry, Hints
from tf1_restore.planning.roles import classify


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
