"""What `structure` makes of a graph: uses, layers, links, inputs and outputs."""

import pytest

from tests.support import models
from tests.support.models import Keras, Raw, Slim, given
from tests.support.stock import tf
from tf1_restore.core.index import Entry
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.graph_def import from_graph_def
from tf1_restore.graph.labels import Label
from tf1_restore.graph.layers.tracing import read_structure
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.variables import GraphVariable
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.pairing.by_structure import pair_by_structure
from tf1_restore.planning.pairing.pairs import Request
from tf1_restore.session.variables.live_structure import live_structure


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("kit", [Raw, Slim, Keras])
def test_every_spelling_has_the_same_layers(graph, kit, training):
    (logits,) = models.cnn(kit(training=training))
    with tf.name_scope("not_called_gradients"):
        gradients = tf.gradients(
            tf.reduce_sum(logits, name="loss"), tf.trainable_variables(), name="g"
        )
    tf.train.AdamOptimizer().apply_gradients(zip(gradients, tf.trainable_variables()))
    tf.train.Saver()
    structure = live_structure(graph)
    block = [["convolution kernel", "bias"], ["variance", "scale", "mean", "bias"]]
    assert [[m.use for m in layer.members] for layer in structure.layers] == [
        *block * 3,
        ["matrix", "bias"],
    ]
    assert [list(layer.before) for layer in structure.layers[1:]] == [
        [layer] for layer in structure.layers[:-1]
    ]
    assert structure.inputs == (("x:0", "float32", (-1, 8, 8, 4)),)
    labels = structure.forward.labels
    assert labels["not_called_gradients/loss"] is Label.FORWARD
    assert {labels[each.op.name] for each in gradients} == {Label.GRADIENT}


def test_a_gradient_penalty_hides_no_layer(graph):
    x = given("x", 4)
    score = Raw().dense(tf.nn.relu(Raw().dense(x, 4)), 1)
    loss = tf.reduce_mean(score) + tf.reduce_mean(tf.square(tf.gradients(score, x)[0]))
    tf.train.AdamOptimizer().minimize(loss)
    assert [[m.name for m in layer.members] for layer in live_structure(graph).layers] == [
        ["Variable", "Variable_1"],
        ["Variable_2", "Variable_3"],
    ]


def test_each_output_of_an_iterator_is_an_input(graph):
    data = tf.data.Dataset.from_tensors(([[1.0]], [[2.0]]))
    for batch in tf.data.make_one_shot_iterator(data).get_next():
        Raw().dense(batch, 2)
    inputs = [each.tensor for each in live_structure(graph).inputs]
    assert inputs == ["IteratorGetNext:0", "IteratorGetNext:1"]


def test_depth_needs_no_recursion():
    def deep(prefix):
        nodes, variables = [Node("x0", "Placeholder", ())], {}
        for n in range(5000):
            variables[f"w{n}"] = GraphVariable(f"{prefix}{n}", (2, 2))
            nodes += [
                Node(f"w{n}", "VariableV2", ()),
                Node(f"y{n}", "MatMul", (TensorId(f"x{n}"), TensorId(f"w{n}"))),
                Node(f"x{n + 1}", "Add", (TensorId(f"x{n}"), TensorId(f"y{n}"))),
            ]
        catalog = Catalog({each.name: Entry(each.shape, "float32") for each in variables.values()})
        return catalog, read_structure(ForwardPass(Graph(nodes[::-1]), variables))

    (source, old), (target, new) = deep("a"), deep("b")
    pairs = pair_by_structure(Request(source, target, target.entries, {}), old, new)
    assert pairs.origins == {f"b{n}": f"a{n}" for n in range(5000)}


def test_inside_a_function_each_output_of_an_op_is_its_own(graph):
    @tf.function
    def places(ids):
        return tf.unique(ids).idx, tf.unique(ids).y

    places(given("ids", dtype=tf.int32))
    (function,) = from_graph_def(graph.as_graph_def()).functions.values()
    inputs = [node.inputs[0] for node in function.nodes if node.op == "Identity"]
    assert inputs == [("Unique", 1), ("Unique_1", 0)]
