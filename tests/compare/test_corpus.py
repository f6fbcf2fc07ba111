"""Each real model against itself, and against a copy with one weight disturbed."""

import pytest

import tf1_restore as tr
from tests.support.places import corpus
from tests.support.stock import TF1, tf

RUNNING = [
    "charrnn_old_names",
    "cifar_with_frozen",
    "dcscn_multi/dcscn_L2_F4to4_PS_R1F4.ckpt",
    "fsrcnn_tfdata",
    "ga3c_gpu_lstm",
    "gail_baselines",
    "guesslang_sm",
    "hub_module_v1",
    "indigo_lstm",
    "mnist_ema",
    "phasenet_unet",
    "retinex_decom",
    "session_bundle_v2",
    "tf2_object_bert",
    "v1_srcnn",
    "v1_stale_abs_path",
    "windows_path",
]

FROZEN = ["cifar_with_frozen/frozen_model.pb", "kws_frozen_dscnn/DS_CNN_S.pb"]


def blamed(result):
    return {row.layer: row.cause for row in result.layers if row.verdict != "agrees"}


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNNING)
def test_a_model_agrees_with_itself_until_a_weight_is_disturbed(name):
    if TF1 and name == "guesslang_sm":
        pytest.skip("its ops have attributes that 1.15 lacks")
    path = corpus(name)
    same = tr.compare(path, path)
    assert same.agrees is True, str(same)
    layer = same.layers[len(same.layers) // 2]
    if name == "tf2_object_bert":
        return  # it has no variables in graph mode
    with tr.import_meta_graph(path) as model, model.graph.as_default():
        variable = tf.global_variables(layer.variables[0] + "(:|/part_0:)")[0]
        value = model.session.run(variable)
        variable.load(value + (value == value.max()), model.session)
        stored = "global" if name == "indigo_lstm" else None  # its second copy was never saved
        found = blamed(tr.compare(path, model, include=stored))
    assert list(found) == [layer.layer] and "the weights themselves differ" in found[layer.layer]


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_graph_agrees_with_itself_until_a_weight_is_disturbed(tmp_path, name):
    path = corpus(name)
    same = tr.compare(path, path)
    assert same.agrees is True, str(same)
    layer, graph_def = same.layers[len(same.layers) // 2], tf.GraphDef.FromString(path.read_bytes())
    (tensor,) = (n.attr["value"].tensor for n in graph_def.node if n.name == layer.variables[0])
    value = tf.make_ndarray(tensor)
    tensor.CopyFrom(tf.make_tensor_proto(value + (value == value.max())))
    (tmp_path / "copy.pb").write_bytes(graph_def.SerializeToString())
    assert list(blamed(tr.compare(path, tmp_path / "copy.pb"))) == [layer.layer]


def test_a_model_that_needs_real_records_says_so():
    result = tr.compare(*[corpus("v1_sharded_serving")] * 2)
    assert result.agrees is None and "Feature: x (data type: float) is required" in str(result)


def test_a_graph_that_was_frozen_before_its_last_bias_differs():
    result = tr.compare(corpus("cifar_with_frozen"), corpus("cifar_with_frozen/frozen_model.pb"))
    assert blamed(result) == {"W1": "nothing here takes the source's b1"}


def test_what_the_gradient_of_a_cond_leaves_is_no_output():
    result = tr.compare(corpus("phasenet_unet"), corpus("phasenet_unet"))
    assert result.agrees and not [name for name in result.outputs if "gradients" in name]
