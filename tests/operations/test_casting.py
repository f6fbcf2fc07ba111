import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import bits, tf
from tf1_restore.operations.streaming.casting import cast


@pytest.mark.parametrize(
    ("value", "old", "new"),
    [
        (1.9, "float32", "int32"),
        (np.nan, "float32", "int32"),
        (2.0**63, "float64", "int64"),
        (1e300, "float64", "float32"),
        (3.4e38, "float32", "bfloat16"),
        (2**31, "int64", "int32"),
        (-1, "int64", "uint64"),
        (2**63, "uint64", "int64"),
        (2**24 + 1, "int32", "float32"),
        (2**53 + 1, "int64", "float64"),
        (2, "int32", "bool"),
        (1j, "complex64", "float32"),
    ],
)
def test_a_value_that_does_not_fit(value, old, new):
    with pytest.raises(tr.Error, match="w holds"):
        cast(np.array([0, value], old), old, new, "w")


@pytest.mark.parametrize("old", ["bool", "uint8", "int64", "float16", "float64", "complex64"])
@pytest.mark.parametrize("new", ["bool", "int8", "uint64", "float32", "complex128"])
@pytest.mark.filterwarnings("error")
def test_a_value_that_fits(old, new):
    assert bits(cast(np.array([[0, 1]], old), old, new, "w")) == bits(np.array([[0, 1]], new))


def test_bfloat16_rounds_as_tensorflow_does():
    values = np.float32(
        [*np.random.RandomState(0).randn(999), 1 + 2**-8, 1 + 3 * 2**-8, np.inf, np.nan]
    )
    assert (
        cast(values, "float32", "bfloat16", "w").tobytes()
        == values.astype(tf.bfloat16.as_numpy_dtype).tobytes()
    )
