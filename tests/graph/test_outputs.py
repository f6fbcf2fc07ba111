"""`describe_graph` finds the model in a training graph."""

import json
import shutil

import pytest

import tf1_restore as tr
from tests.support.models import control_flow, given, keras
from tests.support.places import corpus
from tests.support.stock import tf
from tests.support.training_graphs import GRAPHS, classifier, layers, pipeline_with_a_switch, train


def described(tmp_path, build, saved=None):
    with tf.Graph().as_default():
        wanted = build()
        tf.train.Saver(tf.global_variables(saved)).export_meta_graph(str(tmp_path / "m.meta"))
    return tr.describe_graph(tmp_path / "m.meta"), wanted


@pytest.mark.parametrize("v2", [False, True], ids=["flow_v1", "flow_v2"])
@pytest.mark.parametrize("build", GRAPHS, ids=lambda build: build.__name__)
def test_the_real_output_comes_first_or_second(tmp_path, build, v2):
    with control_flow(v2):
        graph, (wanted,) = described(tmp_path, build)
    name = wanted.name.replace(":0", "")
    assert name in graph.outputs[:2] and name in graph.freeze_flags[0].split("=")[1].split(",")
    offered = (each.replace("loss/", "", name.startswith("loss/")) for each in graph.outputs)
    assert not [each for each in offered if "loss" in each or "gradients" in each]


def test_a_label_is_an_input_that_the_model_does_not_need(tmp_path):
    graph, _ = described(tmp_path, classifier)
    assert [each.name for each in graph.inputs] == ["a", "keep", "b"]
    assert (graph.needed_inputs, graph.switches) == (("a",), {"keep": 1.0})
    assert graph.freeze_flags[1:] == ("--constant=keep=1.0",)


def test_each_output_of_an_iterator_is_an_input(tmp_path):
    graph, _ = described(tmp_path, pipeline_with_a_switch)
    assert [(each.name, each.dtype, each.shape) for each in graph.inputs[:3]] == [
        ("IteratorGetNext", "float32", (2, 6)),
        ("IteratorGetNext:1", "float32", (2, 2)),
        ("IteratorGetNext:2", "int32", (2,)),
    ]
    assert graph.freeze_flags[1:] == (
        "--inputs=IteratorGetNext:0,IteratorGetNext:1",
        "--constant=phase=false",
    )


def test_a_mask_of_any_shape_is_no_switch(tmp_path):
    def build():
        y = layers(given("a", 6), "net", 3)
        return tf.boolean_mask(y, tf.reshape(tf.placeholder(tf.bool, name="valid"), [-1]))

    assert described(tmp_path, build)[0].switches == {}


def test_a_copy_whose_variables_were_never_saved_is_not_offered(tmp_path):
    def build():
        return [tf.nn.softmax(layers(given("a", 6), scope, 3)) for scope in ("local", "shared")]

    assert described(tmp_path, build, saved="shared")[0].outputs == ("Softmax_1", "shared/add")


def test_a_graph_without_weights_offers_its_last_tensor(tmp_path, graph):
    tf.multiply(given("a", 2) + 1, 2, name="doubled")
    tf.io.write_graph(graph, str(tmp_path), "g.pb", as_text=False)
    assert tr.describe_graph(tmp_path / "g.pb").outputs == ("doubled",)


def test_a_folder_with_one_frozen_graph_opens(tmp_path, graph):
    tf.multiply(given("a", 2), tf.constant([1.0, 2.0], name="w"), name="y")
    tf.io.write_graph(graph, str(tmp_path), "g.pb", as_text=False)
    (tmp_path / "labels.txt").write_text("cat\n")
    assert tr.describe_graph(tmp_path).outputs == ("y",)
    assert tr.open_checkpoint(tmp_path).read("w").tolist() == [1, 2]
    shutil.copy(tmp_path / "g.pb", tmp_path / "h.pb")
    with pytest.raises(tr.Error, match="Try a path inside it: g.pb, h.pb"):
        tr.describe_graph(tmp_path)


@pytest.mark.parametrize(
    "folder",
    ["retinex_decom", "kws_frozen_dscnn", "fsrcnn_tfdata", "indigo_lstm", "gail_baselines"],
)
def test_what_a_real_models_authors_fetch_is_among_the_first_three(folder):
    wanted = json.loads(corpus("expected_more.json").read_text())[folder]["outputs"]
    offered = tr.describe_graph(corpus(folder)).outputs[:3]
    assert {name.replace(":0", "") for name in wanted} <= set(offered)


def test_a_models_own_scope_may_be_called_gradients(tmp_path):
    def build():
        x = given("a", 6)
        with tf.name_scope("gradients"):
            y = tf.nn.softmax(layers(x[:, 1:] - x[:, :-1], "net", 3))
        train(tf.losses.log_loss(given("b", 3), y))

    assert described(tmp_path, build)[0].outputs[0] == "gradients/Softmax"


def test_the_scores_that_a_crf_takes_are_the_output(tmp_path):
    def build():
        scores = layers(given("a", 6), "net", 8, 3)
        paths = scores[:, :, None] + tf.get_variable("transitions", [3, 3])
        train(
            tf.reduce_mean(
                tf.reduce_logsumexp(paths, [1, 2]) - tf.reduce_sum(scores * given("b", 3), 1)
            )
        )

    assert "net/add_1" in described(tmp_path, build)[0].outputs[:2]


def test_what_a_branch_hands_to_its_gradient_is_no_output(tmp_path):
    def build():
        image = tf.nn.conv2d(given("a", 4, 4, 2), tf.get_variable("k", [3, 3, 2, 3]), 1, "SAME")
        normed = keras.layers.BatchNormalization()(image, training=tf.placeholder(tf.bool, []))
        y = layers(tf.reduce_mean(normed, [1, 2]), "head", 2)
        train(tf.reduce_mean(tf.square(y - given("b", 2))))
        return y

    with control_flow(v2=True):
        graph, y = described(tmp_path, build)
    assert graph.outputs == (y.op.name,)
