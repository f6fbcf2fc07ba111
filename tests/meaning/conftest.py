import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import evaluate, save_model
from tests.support.stock import tf


@pytest.fixture
def ported(tmp_path):
    """Saves one model with random weights, restores it into another, and gives the plan.

    The outputs must agree, and the record must give the same values again.
    """

    def port(old, new, graph=True, compared=False, **options):
        expected = save_model(tmp_path / "old", old)
        if not graph:
            (tmp_path / "old.meta").unlink()
        with tf.Graph().as_default(), tf.Session() as session:
            outputs = new()
            record = tmp_path / "record.json"
            plan = tr.restore(session, tmp_path / "old", record=record, **options)
            for actual, wanted in zip(evaluate(session, outputs), expected):
                assert np.ptp(wanted) > 1e-3
                np.testing.assert_allclose(actual, wanted, atol=1e-5, rtol=1e-5)
            assert not plan.warnings and tr.Plan.from_json(plan.to_json()) == plan
            saved = tf.train.Saver().save(session, str(tmp_path / "new"), write_meta_graph=False)
            assert not tr.diff(record, saved)
            if compared:
                result = tr.compare(tmp_path / "old", session, **options)
                assert result.agrees, str(result)
        return plan

    return port
