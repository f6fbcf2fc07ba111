"""What the golden files hold. It uses released names alone, so that either version can run it."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.places import GOLDEN
from tests.support.stock import floats, save, tf

EMA = "ExponentialMovingAverage"
WHOLE = {
    **{
        f"net/{dtype}": np.arange(-2, 4).reshape(2, 3).astype(dtype)
        for dtype in "float16 float32 float64 complex64 int8 uint8 int32 int64 bool".split()
    },
    "net/bfloat16": np.float32([1.5, -256]).astype(tf.bfloat16.as_numpy_dtype),
    "net/not_finite": np.float32([np.nan, np.inf, -0.0]),
    "net/empty": np.zeros((0, 2), "float32"),
    "größe": np.float32([2.5]),
    "global_step": np.int64(2**40 + 1),
    "tokens": np.array([[b"", b"a\0b"], ["é".encode(), b"\xff" * 200]], object),
}
SLICED = {"embedding": np.arange(15, dtype="float32").reshape(5, 3)}
CUTS = {"embedding": (0, [2, 4])}


def restore_plan(directory):
    """Every key of the format, and every step of a restore."""
    (directory / "old.txt").write_text("a\nb\nc\n")
    (directory / "new.txt").write_text("b\nc\nnew\na\n")
    same = floats(w=(2,), w__Adam=(2,), bn__moving_mean=(2,), logits__w=(2,), dense_1__w=(1,))
    source = {
        **same,
        **floats(fc=(2, 3), flat=(6,), conv=(1, 1, 3, 2), embedding=(3, 2), head=(2, 5)),
        **floats(unfit=(1,), spare=(7,), old__kernel=(8,)),
        "double": np.zeros(2, "float64"),
        "global_step": np.int64(0),
    }
    target = {
        **same,
        **floats(fc=(3, 2), flat=(2, 3), conv=(1, 1, 1, 2), embedding=(4, 2), head=(2, 3)),
        **floats(unfit=(2,), absent=(9,), double=(2,), new__kernel=(8,), second=(1,)),
        **floats(**{f"w__{EMA}": (2,)}),
        "global_step": np.int64(0),
    }
    changes = {"transpose": "fc", "reshape": "flat", "input_channels": "conv", "overlap": "head"}
    first = tr.Part(
        save(directory / "source", source),
        exclude="typo",
        rename="old=new",
        vocabulary={"embedding": (directory / "old.txt", directory / "new.txt")},
        **changes,
    )
    return tr.plan_restore(
        [first, save(directory / "second", floats(second=(1,), third=(11,)))],
        save(directory / "target", target),
        exclude="logits",
        on_unmatched="warn",
        cast=True,
    )


def write_plan(directory):
    """The one step that a rewrite has."""
    tensors = {**floats(w=(2,), **{f"w__{EMA}": (2,)}, b=(1,)), "global_step": np.int64(7)}
    options = {"reset_step": True, "ema": True, "exclude": "b", "dtype": "float16"}
    return tr.rewrite(save(directory / "run", tensors), directory / "out", dry_run=True, **options)


def select_plan(directory):
    with pytest.raises(tr.PlanError) as raised:
        tr.list_tensors(save(directory / "towers", floats(a__fc=(1,), b__fc=(1,))), include="fc")
    return raised.value.plan


PLANS = {"restore": restore_plan, "write": write_plan, "select": select_plan}


def plan_json(name, directory):
    return PLANS[name](directory).to_json().replace(json.dumps(str(directory))[1:-1], "/data")


def write_record(path):
    """Of a restore from the golden checkpoint, with a rename, a step and a fresh variable."""
    with tf.Graph().as_default(), tf.Session() as session:
        tf.get_variable("table", [3, 5]), tf.get_variable("head", [2])
        options = {"rename": "embedding=table", "transpose": "table", "exclude": "head"}
        tr.restore(session, GOLDEN, record=path, **options)
    path.write_text(path.read_text().replace(json.dumps(str(GOLDEN))[1:-1], "/data"))


def write_all():
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch).resolve()
        for name in PLANS:
            (GOLDEN / f"{name}_plan.json").write_text(plan_json(name, directory))
        tr.rewrite([WHOLE, save(directory / "sliced", SLICED, slices=CUTS)], GOLDEN / "model.ckpt")
