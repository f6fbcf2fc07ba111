"""Models that compute the same in other words must agree."""

import pytest

import tf1_restore as tr
from tests.support.models import EACH_REWRITE, MODELS, REWRITES, Keras, control_flow, save_model
from tests.support.stock import tf


@EACH_REWRITE
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_a_rewritten_model_agrees(tmp_path, model, rewrite):
    old, new, v2 = REWRITES[rewrite]
    with control_flow(v2):
        save_model(tmp_path / "m", lambda: model(old()), optimizer=old is not Keras)
    with control_flow(not v2), tf.Graph().as_default(), tf.Session() as session:
        model(new(backwards=True))
        plan = tr.restore(session, tmp_path / "m", pair_by="structure")
        result = tr.compare(tmp_path / "m", session, pair_by="structure")
    assert result.agrees is True, str(result)
    assert sorted(name for row in result.layers for name in row.variables) == sorted(plan.restored)
    assert result.outputs and max(result.outputs.values()) < 1e-4
