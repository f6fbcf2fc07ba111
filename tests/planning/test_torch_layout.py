"""`layout="torch"` on dicts. tests/pytorch holds its results to what real PyTorch computes."""

import re

import numpy as np
import pytest

import tf1_restore as tr
from tests.pytorch.twins import dense, weight
from tests.support import stock
from tests.support.stock import tf


def arrays(**shapes):
    """`__` in a keyword stands for a dot."""
    return {name.replace("/", "."): value for name, value in stock.floats(**shapes).items()}


def normalization(scope, width):
    leaves = ("weight", "bias", "running_mean", "running_var")
    named = arrays(**{f"{scope}.{leaf}": (width,) for leaf in leaves})
    return {**named, f"{scope}.num_batches_tracked": np.int64(7)}


def restore(session, source, **options):
    return tr.restore(session, source, layout="torch", **options)


def image(*shape):
    return tf.placeholder(tf.float32, [1, *shape])


def convolve(x, name, *shape):
    return tf.nn.conv2d(x, weight(name, *shape), [1] * 4, "VALID")


def normalize(x, scope):
    leaves = ("beta", "gamma", "moving_mean", "moving_variance")
    beta, gamma, mean, variance = (weight(f"{scope}/{leaf}", int(x.shape[-1])) for leaf in leaves)
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-5)


def refusal(session, source, **options):
    with pytest.raises(tr.PlanError) as raised:
        restore(session, source, **options)
    (only,) = raised.value.plan.problems
    return only


def test_the_op_decides_and_neither_the_shape_nor_the_name(session):
    x = tf.gather(weight("a/kernel", 3, 3), tf.placeholder(tf.int32, [1]))
    tf.matmul(x @ weight("b/embeddings", 3, 3), weight("c/kernel", 3, 3), transpose_b=True)
    source = arrays(a__weight=(3, 3), b__weight=(3, 3), c__weight=(3, 3))
    plan = restore(session, source)
    a, b, c = source.values()
    stock.assert_same(stock.live(session), {"a/kernel": a, "b/embeddings": b.T, "c/kernel": c})
    assert "transposed by (1, 0) (1): b/embeddings" in str(plan) and not plan.warnings


def test_without_a_graph_the_last_segment_decides_or_it_is_a_problem():
    source = arrays(a__weight=(3, 3), b__weight=(3, 3), c__weight=(2, 3))
    target = stock.floats(a__kernel=(3, 3), b__embeddings=(3, 3), c=(3, 2))
    plan = tr.plan_restore(source, target, layout="torch", on_mismatch="skip", on_missing="skip")
    assert [len(row.steps) for row in plan.assignments] == [1, 0]
    assert [(each.kind, each.names) for each in plan.problems] == [("layout", ("c",))]
    assert 'transpose=["c"]' in plan.problems[0].fix
    assert not tr.plan_restore(source, target, layout="torch", transpose="c").problems


def test_a_kernel_that_the_graph_transposes_itself_is_a_problem(session):
    kernel = tf.transpose(weight("conv/kernel", 2, 2, 2, 2), [2, 3, 1, 0])
    tf.nn.conv2d(image(4, 4, 2), kernel, [1] * 4, "VALID")
    source = arrays(conv__weight=(2, 2, 2, 2))
    with pytest.raises(tr.PlanError, match="the graph transposes it"):
        restore(session, source)
    restore(session, source, transpose="conv=0,1,2,3")
    stock.assert_same(stock.live(session), {"conv/kernel": source["conv.weight"]})


def test_a_dense_layer_that_the_model_has_as_a_convolution(session):
    x = image(2, 2, 2)
    y = convolve(convolve(x, "fc6/weights", 2, 2, 2, 3), "fc7/weights", 1, 1, 3, 3)
    source, pixels = arrays(fc6__weight=(3, 8), fc7__weight=(3, 3)), stock.floats(x=(2, 2, 2))["x"]
    restore(session, source)
    expected = source["fc7.weight"] @ source["fc6.weight"] @ pixels.transpose(2, 0, 1).ravel()
    np.testing.assert_allclose(session.run(y, {x: [pixels]}).ravel(), expected, rtol=1e-5)


def test_other_sizes_are_a_mismatch_and_other_shape_rules_come_afterwards(session):
    convolve(image(3, 3, 1), "conv/kernel", 3, 1, 1, 4)
    for shape in ((4, 1, 1, 3), (4, 3, 3, 1)):
        with pytest.raises(tr.PlanError, match="differs in shape"):
            restore(session, arrays(conv__weight=shape))
    source = arrays(conv__weight=(4, 3, 3, 1))
    restore(session, source, input_channels="conv")
    expected = source["conv.weight"].sum(1, keepdims=True).transpose(2, 3, 1, 0)
    np.testing.assert_allclose(stock.live(session)["conv/kernel"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"pair_by": "order"},
        {"rename": "features.0=conv,features.1=conv/BatchNorm"},
        {"rename": "features_0=conv,features/1=conv/BatchNorm"},
    ],
    ids=str,
)
def test_renames_and_the_order_do_the_rest(session, options):
    normalize(convolve(image(3, 3, 2), "conv/weights", 3, 3, 2, 4), "conv/BatchNorm")
    source = {**arrays(features__0__weight=(4, 2, 3, 3)), **normalization("features.1", 4)}
    plan = restore(session, source, **options)
    assert plan.origins == {
        "conv/weights": "features.0.weight",
        "conv/BatchNorm/beta": "features.1.bias",
        "conv/BatchNorm/gamma": "features.1.weight",
        "conv/BatchNorm/moving_mean": "features.1.running_mean",
        "conv/BatchNorm/moving_variance": "features.1.running_var",
    }
    assert [(row.key, row.reason) for row in plan.leftovers] == [
        ("features.1.num_batches_tracked", "bookkeeping")
    ]


def test_each_error_offers_the_next_step(session):
    dense(dense(image(3), "net/hidden", 4), "net/out", 2)
    source = arrays(body__0__weight=(4, 3), body__0__bias=(4,), out__weight=(2, 4), out__bias=(2,))
    with pytest.raises(tr.PlanError, match='layout="torch"'):
        tr.restore(session, source)
    with pytest.raises(tr.PlanError, match="This would match all 4") as raised:
        restore(session, source)
    rules = re.findall(r"--restore_rename=(\S+)", raised.value.plan.problems[0].fix)
    assert len(restore(session, source, rename=rules).restored) == 4


def test_renames_alone_do_not_pass_a_square_matrix_in_silence(session):
    dense(image(3), "fc", 3, bias=False)
    source, rename = arrays(fc__weight=(3, 3)), "fc.weight=fc/kernel"
    with pytest.raises(tr.PlanError, match='layout="torch"'):
        tr.restore(session, source, rename=rename)
    assert not tr.restore(session, source, rename=rename, transpose="fc=0,1").warnings


def test_a_renamed_copy_of_the_weights_displaces_the_first():
    source = {**arrays(fc__weight=(2, 3)), "ema": arrays(fc__weight=(2, 3))}
    plan = tr.plan_restore(
        source, {"fc/kernel": np.ones((3, 2), "f")}, layout="torch", rename="ema="
    )
    assert plan.origins == {"fc/kernel": "ema/fc.weight"} and not plan.problems


@pytest.mark.parametrize("has_a_graph", [True, False])
@pytest.mark.parametrize("is_pooled", [True, False])
def test_a_dense_layer_after_a_flatten(tmp_path, session, has_a_graph, is_pooled):
    x = normalize(convolve(image(2, 2, 3), "conv/kernel", 1, 1, 3, 5), "bn")
    x = tf.reduce_mean(x, [1, 2]) if is_pooled else tf.reshape(x, [1, 20])
    dense(dense(x, "fc", 10, bias=False), "out", 2, bias=False)
    session.run(tf.global_variables_initializer())
    source = arrays(
        conv__weight=(5, 3, 1, 1), fc__weight=(10, int(x.shape[1])), out__weight=(2, 10)
    )
    source.update(normalization("bn", 5))

    def refused(**options):
        if has_a_graph:
            tf.train.export_meta_graph(str(tmp_path / "m.meta"))
        target = tmp_path / "m.meta" if has_a_graph else stock.live(session)
        plan = tr.plan_restore(source, target, layout="torch", **options)
        return [each.names for each in (*plan.problems, *plan.warnings)]

    assert refused() == ([] if is_pooled or has_a_graph else [("fc/kernel",)])
    assert refused(transpose="fc") == []


def test_a_flatten_that_has_its_channels_first_is_right_and_quiet(session):
    x = image(2, 2, 3)
    features = tf.transpose(tf.nn.relu(convolve(x, "conv/kernel", 1, 1, 3, 5)), [0, 3, 1, 2])
    y = dense(tf.reshape(features, [1, 20]), "fc", 2, bias=False)
    source, pixels = (
        arrays(conv__weight=(5, 3, 1, 1), fc__weight=(2, 20)),
        stock.floats(x=(2, 2, 3)),
    )
    assert not restore(session, source).warnings
    in_torch = np.einsum("oc,hwc->ohw", source["conv.weight"][..., 0, 0], pixels["x"])
    expected = source["fc.weight"] @ np.maximum(in_torch, 0).ravel()
    np.testing.assert_allclose(session.run(y, {x: [pixels["x"]]})[0], expected, rtol=1e-5)


@pytest.mark.parametrize("moved_back", [False, True])
def test_a_model_that_has_its_channels_first_throughout(graph, moved_back):
    x = tf.nn.conv2d(
        image(3, 2, 2), weight("conv/kernel", 1, 1, 3, 5), 1, "VALID", data_format="NCHW"
    )
    x = tf.transpose(x, [0, 2, 3, 1]) if moved_back else x
    dense(tf.reshape(x, [1, 20]), "fc", 2, bias=False)
    source = arrays(conv__weight=(5, 3, 1, 1), fc__weight=(2, 20))
    plan = tr.Restorer(source, layout="torch").plan
    assert ("inputs from C,H,W to H,W,C" in str(plan)) == moved_back and not plan.warnings


@pytest.mark.parametrize(
    ("shape", "moves"), [((4, 4, 3), True), ((3, 4, 4), False), ((2, 2, 12), None)]
)
def test_a_dense_layer_that_reads_or_makes_an_image_with_no_convolution(session, shape, moves):
    x = image(*shape)
    code = dense(tf.reshape(x, [1, 48]), "down", 2, bias=False)
    y = tf.tanh(tf.reshape(dense(code, "up", 48, bias=False), [-1, *shape]))
    source, pixels = (
        arrays(down__weight=(2, 48), up__weight=(48, 2)),
        stock.floats(x=(3, 4, 4))["x"],
    )
    if moves is None:  # only three colours show that it is an image
        assert refusal(session, source).names == ("down/kernel", "up/kernel")
        return
    assert not restore(session, source).warnings
    expected = np.tanh(source["up.weight"] @ source["down.weight"] @ pixels.ravel()).reshape(
        3, 4, 4
    )
    axes = (1, 2, 0) if moves else (0, 1, 2)
    actual = session.run(y, {x: [pixels.transpose(axes)]})[0]
    np.testing.assert_allclose(actual, expected.transpose(axes), atol=1e-5)


def test_parameters_whose_shapes_fit_in_any_order(session):
    x = image(2, 2, 2) + weight("position", 1, 2, 2, 2)
    tf.reduce_sum(x[:, 0, 0, :, None] * weight("mix/kernel", 2, 2), 1)
    source = arrays(position=(1, 2, 2, 2), mix__weight=(2, 2))
    assert refusal(session, source).names == ("position", "mix/kernel")
    assert not restore(session, source, transpose=["position=0,2,3,1", "mix"]).warnings


def test_the_gates_of_an_rnn(session):
    image(3) @ weight("lstm/kernel", 3, 8)
    source, rename = arrays(rnn__weight_ih_l0=(8, 3)), "rnn.weight_ih_l0=lstm/kernel"
    assert "gates" in refusal(session, source, rename=rename).message


def test_the_gates_of_an_lstm_of_keras_are_in_pytorchs_order(session):
    image(3) @ weight("lstm/kernel", 3, 8) + image(2) @ weight("lstm/recurrent_kernel", 2, 8)
    source = arrays(lstm__weight_ih_l0=(8, 3), lstm__weight_hh_l0=(8, 2))
    rename = "weight_ih_l0=kernel,weight_hh_l0=recurrent_kernel"
    assert not restore(session, source, rename=rename).warnings


def test_a_bias_that_the_model_has_no_variable_for(session):
    dense(image(3), "fc", 2, bias=False)
    source = arrays(fc__weight=(2, 3), fc__bias=(2,), other__bias=(2,))
    assert refusal(session, source).names == ("fc.bias",)
    assert not restore(session, source, exclude="fc/bias").warnings


def test_matrices_that_pytorch_stores_as_tensorflow_does(session):
    image(3) @ weight("c_proj/w", 3, 3) @ weight("c_fc/w", 3, 6)
    source = arrays(c_proj__weight=(3, 3), c_fc__weight=(3, 6))
    assert all(row.verbatim for row in restore(session, source).assignments)


def test_a_square_matrix_with_both_kinds_beside_it(session):
    image(3) @ weight("a/w", 3, 3) @ weight("b/w", 3, 6) @ weight("c/w", 6, 2)
    source = arrays(a__weight=(3, 3), b__weight=(3, 6), c__weight=(2, 6))
    assert "a/w=0,1" in refusal(session, source).fix
    assert not restore(session, source, transpose="a=0,1").warnings


def test_export_refuses_a_flatten_until_its_axes_are_given(tmp_path):
    values = stock.floats(conv__kernel=(1, 1, 3, 5), fc__kernel=(20, 2))
    with pytest.raises(tr.PlanError, match="flattened"):
        tr.export(values, tmp_path / "w.npz", layout="torch")
    tr.export(values, tmp_path / "w.npz", layout="torch", transpose="fc")
    np.testing.assert_array_equal(np.load(tmp_path / "w.npz")["fc.weight"], values["fc/kernel"].T)


def test_export_spells_names_for_pytorch_and_leaves_training_state(tmp_path):
    values = stock.floats(
        layer_0__kernel=(2, 3),
        layer_0__kernel__Adam=(2, 3),
        dense_1__biases=(3,),
        dw__depthwise_kernel=(3, 3, 2, 2),
        word_embeddings=(2, 3),
    )
    source = {**values, "global_step": np.int64(1)}
    tr.export(source, tmp_path / "w.npz", layout="torch", rename="dw=features.0")
    expected = {
        "layer.0.weight": values["layer_0/kernel"].T,
        "dense_1.bias": values["dense_1/biases"],
        "features.0.weight": values["dw/depthwise_kernel"]
        .reshape(3, 3, 1, 4)
        .transpose(3, 2, 0, 1),
        "word_embeddings.weight": values["word_embeddings"],
    }
    stock.assert_same(dict(np.load(tmp_path / "w.npz")), expected)


def test_export_renames_without_the_layout_and_refuses_what_it_cannot_tell(tmp_path):
    values = stock.floats(a__m=(2, 3))
    assert tr.export(values, tmp_path / "w.npz", rename="a=b") == ["b/m"]
    with pytest.raises(tr.PlanError, match="/a/m=a/m/kernel"):
        tr.export(values, tmp_path / "t.npz", layout="torch")
    assert tr.export(values, tmp_path / "t.npz", layout="torch", rename="m=kernel") == ["a.weight"]
    with pytest.raises(tr.PlanError, match="collide"):
        tr.export(stock.floats(a__bias=(1,), a__beta=(1,)), tmp_path / "u.npz", layout="torch")


@pytest.mark.parametrize("has_a_graph", [True, False])
def test_a_kernel_with_an_axis_for_heads_is_no_convolution(session, has_a_graph):
    if has_a_graph and stock.TF1:
        pytest.skip("1.15 spells an einsum as a transpose, a reshape and a product")
    x, source = image(2, 3), arrays(out__weight=(4, 6))
    kernel = weight("out/kernel", 2, 3, 4)
    y = tf.einsum("bhd,hde->be", x, kernel) if has_a_graph else None
    with pytest.raises(tr.PlanError, match=r"one for each head(.|\n)*reshape="):
        restore(session, source)
    restore(session, source, transpose="out", reshape="out")
    if has_a_graph:
        value = stock.floats(x=(1, 2, 3))["x"]
        expected = value.reshape(1, 6) @ source["out.weight"].T
        np.testing.assert_allclose(session.run(y, {x: value}), expected, rtol=1e-5)


def test_export_refuses_a_pixel_shuffle(session, tmp_path):
    tf.depth_to_space(convolve(image(2, 2, 3), "up/kernel", 1, 1, 3, 12), 2)
    stock.save_graph(session, tmp_path / "m")
    with pytest.raises(tr.PlanError, match="PixelShuffle"):
        tr.export(tmp_path / "m", tmp_path / "w.npz", layout="torch")


def test_a_pixel_shuffle_into_one_channel_has_but_one_order(session):
    tf.depth_to_space(convolve(image(2, 2, 3), "up/kernel", 1, 1, 3, 4), 2)
    assert not restore(session, arrays(up__weight=(4, 3, 1, 1))).warnings


@pytest.mark.parametrize(
    ("shapes", "refused"),
    [({"down": (20, 3), "up": (3, 20)}, "down/kernel"), ({"up": (3, 80)}, "up/kernel")],
    ids=["autoencoder", "generator"],
)
def test_sizes_alone_show_a_flatten_and_the_plan_says_that_it_guessed(shapes, refused):
    shapes = {**shapes, "conv": (1, 1, 5, 5)}
    target = stock.floats(**{f"{name}__kernel": shape for name, shape in shapes.items()})
    source = arrays(**{f"{name}__weight": shape[::-1] for name, shape in shapes.items()})
    plan = tr.plan_restore(source, target, layout="torch")
    assert plan.problems[0].names == (refused,) and "names decided the axes" in str(plan)


@pytest.mark.parametrize("rename", ["fc=net/fc", "=net"])
def test_a_wrapper_is_dropped_after_a_rename_too(rename):
    source, target = arrays(module__fc__bias=(2,)), stock.floats(net__fc__bias=(2,))
    assert tr.plan_restore(source, target, layout="torch", rename=rename).coverage == 1


def test_an_offer_for_a_model_whose_scopes_are_bare_numbers():
    source, target = arrays(model__0__1__bias=(2,)), stock.floats(net__0__1__bias=(2,))
    assert "model=net" in tr.plan_restore(source, target, layout="torch").problems[0].fix


def test_a_rename_between_dots_is_offered_as_a_regex(tmp_path):
    with pytest.raises(tr.PlanError, match="between dots") as raised:
        tr.export(arrays(a__fc__bias=(2,)), tmp_path / "w.npz", rename="fc=head")
    (rule,) = re.findall(r"--restore_rename='(\S+)'", str(raised.value))
    assert tr.export(arrays(a__fc__bias=(2,)), tmp_path / "w.npz", rename=rule) == ["a.head.bias"]


def test_the_order_keeps_like_named_parts_together_and_says_when_it_is_lost():
    source = stock.floats(a__key__w=(2, 2), a__query__w=(2, 2))
    target = stock.floats(b__query__w=(2, 2), b__key__w=(2, 2))
    plan = tr.plan_restore(source, target, pair_by="order")
    assert plan.origins["b/key/w"] == "a/key/w" and "names sorted" in plan.notes[0]


def flat(x):
    return tf.reshape(x, [-1, int(np.prod(x.shape[1:]))])


# Each goes from an image of 2 by 2 by 3 to 6 or 12 features, with PyTorch's twin in NumPy.
ON_THE_WAY = {
    "a mean": (lambda x: flat(tf.reduce_mean(x, 1)), lambda x: x.mean(1).ravel()),
    "an index": (lambda x: flat(x[:, :, 0]), lambda x: x[:, :, 0].ravel()),
    "a new axis": (lambda x: flat(x)[None], np.ravel),
    "a row at a time": (lambda x: tf.reshape(x, [-1, 2, 6])[:, 1:], lambda x: x[:, 1].ravel()),
    "tokens with places": (lambda x: flat(tf.reshape(x, [-1, 4, 3]) + weight("at", 4, 3)), None),
    "a dense layer on each pixel": (lambda x: flat(dense(x, "mix", 3, bias=False)), None),
    "a residual block on tokens": (lambda x: flat(x + dense(x, "mix", 3, bias=False)), None),
    "patches": (lambda x: tf.image.extract_patches(x, [1, 2, 2, 1], *[[1] * 4] * 2, "VALID"), None),
}


@pytest.mark.parametrize("kind", ON_THE_WAY)
def test_a_flatten_is_followed_through_other_ops_or_refused(session, kind):
    x, (ours, theirs) = tf.placeholder(tf.float32, [None, 2, 2, 1]), ON_THE_WAY[kind]
    features = ours(convolve(x, "conv/kernel", 1, 1, 1, 3))
    y, pixels = dense(features, "fc", 2, bias=False), stock.floats(x=(2, 2))["x"]
    source = arrays(conv__weight=(3, 1, 1, 1), fc__weight=(2, int(features.shape[-1])))
    source.update(arrays(at=(4, 3), mix__weight=(3, 3)))
    if theirs is None:
        assert refusal(session, source).names == ("fc/kernel",)
        return
    restore(session, source)
    expected = source["fc.weight"] @ theirs(source["conv.weight"][:, 0] * pixels)
    np.testing.assert_allclose(session.run(y, {x: pixels[None, ..., None]}).ravel(), expected, 1e-5)


def test_cells_whose_scopes_were_chosen_pair_by_them_in_any_order():
    source = arrays(**{f"{m}__weight_{k}_l0": (8, 2) for m in ("dec", "enc") for k in ("ih", "hh")})
    target = stock.floats(
        **{f"{m}__{k}kernel": (2, 8) for m in ("enc", "dec") for k in ("", "recurrent_")}
    )
    plan = tr.plan_restore(source, target, layout="torch", pair_by="order")
    assert plan.origins["enc/kernel"] == "enc.weight_ih_l0" and not plan.problems


@pytest.mark.parametrize("heads_first", [False, True])
def test_a_fused_projection_must_be_cut_in_three_before_its_heads(session, heads_first):
    fused = dense(tf.placeholder(tf.float32, [None, 5, 4]), "qkv", 12, bias=False)
    heads = tf.transpose(tf.reshape(fused, [-1, 5, 2, 6]), [0, 2, 1, 3]) if heads_first else fused
    tf.add_n(tf.split(heads, 3, -1))
    source = arrays(attention__in_proj_weight=(12, 4))
    if heads_first:
        assert refusal(session, source, pair_by="order").names == ("qkv/kernel",)
    else:
        restore(session, source, pair_by="order")
        stock.assert_same(stock.live(session), {"qkv/kernel": source["attention.in_proj_weight"].T})
