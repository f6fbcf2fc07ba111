"""`Copier`, against the arithmetic that it stands for."""

import logging

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import strategies
from tests.support.stock import assert_same, floats, live, tf

ONLINE, TARGET = floats(0, w=(6, 3), b=(3,)), floats(1, w=(6, 3), b=(3,))


def network(scope, values, **arguments):
    with tf.variable_scope(scope, **arguments):
        return [tf.get_variable(n, initializer=value) for n, value in values.items()]


def under(scope, session):
    found = live(session).items()
    return {n[len(scope) + 1 :]: value for n, value in found if n.startswith(f"{scope}/")}


@pytest.fixture(params=["one op", "finalized", "two sessions"])
def make(request, session):
    """Initializes, and gives a Copier from `online` to `target` and the target's session."""

    def make(**options):
        other = tf.Session() if request.param == "two sessions" else session
        for each in {session, other}:
            each.run(tf.global_variables_initializer())
        if request.param == "finalized":
            session.graph.finalize()
        return tr.Copier(session, other, rename="online=target", include="target", **options), other

    return make


def test_each_run_copies_the_current_values_in_silence(either_kind, session, make, caplog):
    step = [each.assign_add(tf.ones_like(each)) for each in network("online", ONLINE)]
    network("target", TARGET)
    copier, other = make()
    assert copier.plan.origins == {"target/w": "online/w", "target/b": "online/b"}
    version = session.graph.version
    caplog.clear()
    with caplog.at_level(logging.DEBUG, "tf1_restore"):
        for _ in range(2):
            session.run(step)
            copier.run()
            assert_same(under("target", other), under("online", session))
    assert session.graph.version == version and not caplog.records


def test_tau_blends_floats_and_copies_the_rest(either_kind, make):
    half = np.float16([1000, 1])
    network("online", {**ONLINE, "count": np.int64([7]), "half": half * 0})
    network("target", {**TARGET, "count": np.int64([1]), "half": half})
    copier, other = make(tau=0.1)
    copier.run()
    copier.run()
    found = under("target", other)
    for name in ONLINE:
        expected = 0.81 * TARGET[name] + 0.19 * ONLINE[name]
        np.testing.assert_allclose(found[name], expected, rtol=1e-5, atol=1e-6)
    assert found["count"] == 7 and found["half"][0] == 810


def test_a_tau_of_1_leaves_no_nan_behind(make):
    network("online", {"w": np.float32([1])})
    network("target", {"w": np.float32([np.nan])})
    copier, other = make(tau=1)
    copier.run()
    assert under("target", other)["w"] == 1


@pytest.mark.parametrize("resources", [(False, True), (True, False), (False, False), (True, True)])
def test_the_target_does_not_follow_later_updates(session, resources):
    values = {"w": np.zeros(10_000, "float32")}
    (online,) = network("online", values, use_resource=resources[0])
    network("target", values, use_resource=resources[1])
    session.run(online.initializer)
    tr.Copier(session, session, rename="online=target").run()
    session.run(online.assign_add(values["w"] + 1))
    assert_same(under("target", session), values)


def test_a_swap(either_kind, session):
    values = [floats(seed, w=(500, 500)) for seed in (0, 1)]
    network("a", values[0]), network("b", values[1])
    session.run(tf.global_variables_initializer())
    copier = tr.Copier(session, session, rename=["a=tmp", "b=a", "tmp=b"])
    for _ in range(5):
        copier.run()
        values.reverse()
        assert_same(under("a", session), values[0])
        assert_same(under("b", session), values[1])


@pytest.mark.parametrize(("parts", "is_one_op"), [(2, True), (3, False)])
def test_partitions(session, caplog, parts, is_one_op):
    online, target = (
        tf.get_variable(f"{scope}/w", [6, 3], partitioner=tf.fixed_size_partitioner(count))
        for scope, count in (("online", 2), ("target", parts))
    )
    session.run(tf.global_variables_initializer())
    tr.Copier(session, session, rename="online=target").run()
    assert np.array_equal(*session.run([online.as_tensor(), target.as_tensor()]))
    assert ("partitioned otherwise" not in caplog.text) == is_one_op


def test_within_a_session_no_value_is_fetched_or_fed(session, monkeypatch):
    network("online", ONLINE), network("target", TARGET)
    session.run(tf.global_variables_initializer())
    copier = tr.Copier(session, session, tau=0.5, rename="online=target")
    monkeypatch.setattr("tf1_restore.session.compat.internals.runner", None)
    copier.run()
    assert_same(under("target", session), {n: (ONLINE[n] + TARGET[n]) / 2 for n in ONLINE})


def test_shape_rules_add_nothing_to_the_graph_either(either_kind, session, caplog):
    network("online", {"w": np.ones(2, "float32")})
    network("target", {"w": np.zeros(3, "float32")})
    session.run(tf.global_variables_initializer())
    copier = tr.Copier(session, session, tau=0.5, rename="online=target", overlap="target/w")
    version = session.graph.version
    copier.run()
    assert under("target", session)["w"].tolist() == [0.5, 0.5, 0]
    assert session.graph.version == version and "cast or reshaped" in caplog.text


def test_every_replica_of_a_mirrored_target(graph):
    with strategies.mirrored().scope():
        network("online", ONLINE), network("target", TARGET)
    with tf.Session(config=strategies.config()) as session:
        session.run(tf.global_variables_initializer())
        tr.Copier(session, session, rename="online=target").run()
        found = strategies.every_replica(session, "target/w")
    assert_same(found, dict.fromkeys(["target/w", "target/w/replica_1"], ONLINE["w"]))


def test_a_variable_without_a_value_stops_the_run_before_anything_changes(either_kind, session):
    online, target = network("online", ONLINE), network("target", TARGET)
    session.run([online[0].initializer, target[0].initializer])
    copier = tr.Copier(session, session, tau=0.5, rename="online=target")
    with pytest.raises(tr.Error, match=r"not initialized.*online/b"):
        copier.run()
    session.run(online[1].initializer)
    with pytest.raises(tr.Error, match=r"target/b.*copy once without"):
        copier.run()
    assert np.array_equal(session.run(target[0]), TARGET["w"])


@pytest.mark.parametrize("tau", [0, -0.1, 1.5, float("nan"), True, "0.1"])
def test_a_tau_that_is_no_share(session, tau):
    with pytest.raises(tr.UsageError, match="tau must be"):
        tr.Copier(session, session, tau)


def test_a_misspelt_option_and_a_closed_session(session):
    network("online", ONLINE), network("target", TARGET)
    with pytest.raises(tr.UsageError, match="rename"):
        tr.Copier(session, session, renam="online=target")
    copier = tr.Copier(session, session, rename="online=target")
    session.close()
    with pytest.raises(tr.UsageError, match="closed"):
        copier.run()
