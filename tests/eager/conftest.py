import pytest
from tensorflow.python.eager.context import eager_mode

from tests.support import models
from tests.support.stock import tf


@pytest.fixture(autouse=True)
def eagerly():
    """TensorFlow 2's own state, and what `enable_eager_execution` gives on 1.15."""
    with eager_mode():
        yield


@pytest.fixture(params=["Keras 2", "Keras 3"])
def keras(request):
    if request.param == "Keras 2":
        return models.keras
    if tf.__version__ < "2.16":
        pytest.skip("Keras 3 comes with TensorFlow 2.16")
    import keras

    return keras
