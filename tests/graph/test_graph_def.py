"""A graph comes out of the one graph type as it went in."""

import pytest

from tests.support import models
from tests.support.models import control_flow, given
from tests.support.places import CORPUS, corpus
from tests.support.stock import tf
from tf1_restore.graph.graph_def import to_graph_def
from tf1_restore.graph.nodes import TensorId, identity
from tf1_restore.tools.sandbox.sandbox import runnable_graph

METAS = sorted(str(path.relative_to(CORPUS)) for path in CORPUS.glob("[a-e,g,h,j-z]*/*.meta"))


def with_functions():
    @tf.function
    def parts(ids):
        unique = tf.unique_with_counts(ids)
        return unique.count, tf.split(unique.idx, 2)[1]

    with control_flow(True):
        parts(given("ids", dtype=tf.int32))
        (y,) = models.bidirectional_lstm(models.Raw())
        tf.train.AdamOptimizer().minimize(tf.reduce_sum(y))


def test_a_graph_whose_functions_are_all_written_anew_is_unchanged(graph):
    with_functions()
    graph_def = graph.as_graph_def(add_shapes=True)
    ours = runnable_graph(graph_def)
    ours.functions = {name: each.edited() for name, each in ours.functions.items()}
    assert len(ours.functions) > 2 and to_graph_def(ours) == graph_def


@pytest.mark.parametrize("name", METAS or ["absent"])
def test_a_real_graph_keeps_its_nodes(name):
    graph_def = tf.MetaGraphDef.FromString(corpus(name).read_bytes()).graph_def
    written = to_graph_def(runnable_graph(graph_def))
    # Only the open shape of an old placeholder is stated more exactly.
    changed = {old.op for old, new in zip(graph_def.node, written.node) if old != new}
    assert len(written.node) == len(graph_def.node) and changed <= {"Placeholder"}


def test_users_follow_each_change(graph):
    x = given("x", 2)
    tf.add(tf.negative(x, "a"), tf.square(x, "b"), "y")
    ours = runnable_graph(graph.as_graph_def())
    before = ours.copy()

    def users(graph, name):
        return [user.name for user in graph.users(graph.nodes[name])]

    assert users(ours, "x") == ["a", "b"]
    ours.put(identity("b", TensorId("a"), "float32"))
    assert (users(ours, "x"), users(ours, "a")) == (["a"], ["y", "b"])
    ours.redirect({TensorId("b"): TensorId("x")})
    ours.prune(["y"])
    assert (list(ours.nodes), users(ours, "x")) == (["x", "a", "y"], ["a", "y"])
    assert users(before, "x") == ["a", "b"] and before.nodes["b"].op == "Square"
