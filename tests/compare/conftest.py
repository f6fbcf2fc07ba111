import pytest

import tf1_restore as tr
from tests.support.models import save_model
from tests.support.stock import tf


@pytest.fixture
def compared(tmp_path):
    """Saves one model with random weights, restores it into another, and compares the two."""

    def compare(old, new, sample=None, optimizer=False, dropped=None, **options):
        save_model(tmp_path / "old", old, optimizer=optimizer)
        with tf.Graph().as_default(), tf.Session() as session:
            new()
            tr.restore(session, tmp_path / "old", **{"exclude": dropped, **options})
            return tr.compare(tmp_path / "old", session, sample, **options)

    return compare
