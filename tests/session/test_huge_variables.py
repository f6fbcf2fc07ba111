"""A huge ref variable is read by TensorFlow's own op, so that its value is never there twice."""

import tracemalloc

import pytest

import tf1_restore as tr
from tests.support.stock import assert_same, declare, floats, live, save, tf
from tf1_restore.session.restore import direct_reads

VALUES = floats(huge=(2000, 1000), small=(2,))


@pytest.fixture
def prefix(tmp_path, session, monkeypatch):
    monkeypatch.setattr(direct_reads, "_HUGE_BYTES", 1 << 20)
    declare(VALUES, use_resource=False)
    return save(tmp_path / "m", VALUES)


def test_its_value_never_passes_through_python(prefix, session):
    restorer = tr.Restorer(prefix)
    session.graph.finalize()
    tracemalloc.start()
    restorer.restore(session)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < VALUES["huge"].nbytes / 2
    assert_same(live(session), VALUES)


def test_a_graph_that_is_finalized_already_is_fed(prefix, session):
    session.graph.finalize()
    tr.restore(session, prefix)
    assert_same(live(session), VALUES)


@pytest.mark.parametrize(("name", "offset"), [("huge", 0), ("small", VALUES["huge"].nbytes)])
def test_damage_in_either_changes_neither(prefix, session, name, offset):
    session.run(tf.global_variables_initializer())
    before = live(session)
    with open(f"{prefix}.data-00000-of-00001", "r+b") as data:
        data.seek(offset)
        data.write(b"oops")
    with pytest.raises(tr.CheckpointError, match=f"{name} is damaged"):
        tr.restore(session, prefix)
    assert_same(live(session), before)


def test_a_checkpoint_that_is_replaced_after_the_plan_is_refused(prefix, session):
    restorer = tr.Restorer(prefix, include="huge")
    save(prefix, {name: value + 1 for name, value in VALUES.items()})
    with pytest.raises(tr.CheckpointError, match="replaced"):
        restorer.restore(session)
