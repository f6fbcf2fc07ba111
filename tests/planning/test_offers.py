"""An offer is made only where the values would keep their meaning."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import dense, given, save_model
from tests.support.planning import plan, problem
from tests.support.shapes import bert
from tests.support.stock import floats, tf


def test_gpt2_keeps_its_axes_and_needs_no_offer():
    model = {"c_fc/weights": [1, 4, 16], "c_proj/weights": [1, 4, 4]}
    rows = plan(
        model, {"c_fc.weight": [4, 16], "c_proj.weight": [4, 4]}, layout="torch"
    ).assignments
    assert [[step.kind for step in row.steps] for row in rows] == [["reshape"], ["reshape"]]


def test_a_wider_cell_is_not_offered_a_slice_or_a_reshape():
    def cell(units):
        return {"lstm/kernel": [3, 4 * units], "lstm/recurrent_kernel": [units, 4 * units]}

    text = problem(cell(3), cell(2))
    assert "To carry" not in text and "side by side" in text


@pytest.mark.parametrize(
    ("ours", "theirs", "is_offered"),
    [
        ({"out/kernel": [4, 9], "out/bias": [9]}, {"out/kernel": [4, 7], "out/bias": [7]}, True),
        ({"word_embeddings": [9, 4]}, {"word_embeddings": [7, 4]}, True),
        ({"fc/kernel": [90, 4]}, {"fc/kernel": [40, 4]}, False),
        ({"qkv/kernel": [4, 18]}, {"qkv/kernel": [4, 12]}, False),
        ({"conv/kernel": [5, 3, 2, 2]}, {"conv/kernel": [3, 3, 2, 2]}, False),
    ],
)
def test_overlap_is_for_more_rows_of_a_table_or_more_outputs(ours, theirs, is_offered):
    assert ("overlap" in problem(ours, theirs)) == is_offered


def test_a_layer_of_the_same_two_widths_the_other_way_round_is_no_transpose():
    ours, theirs = ({"fc/w": [a, b], "fc/b": [b]} for a, b in ((3, 4), (4, 3)))
    assert "transpose" not in problem(ours, theirs)


def test_a_matrix_after_a_flatten_is_not_offered_a_transpose():
    text = problem(
        {"conv/w": [3, 3, 2, 5], "fc/w": [20, 7]}, {"conv/w": [5, 2, 3, 3], "fc/w": [7, 20]}
    )
    assert "transpose=conv/w=2,3,1,0" in text and "transpose=fc" not in text and "flatten" in text


def test_an_attention_is_not_offered_its_output_for_its_query():
    model = {"fc/kernel": [3, 4], "attn/query/kernel": [4, 4]}
    model["last/kernel"] = [4, 2]
    source = {"fc.weight": [4, 3], "attn.in_proj_weight": [12, 4], "attn.out_proj.weight": [4, 4]}
    text = problem(model, {**source, "last.weight": [2, 4]}, layout="torch")
    assert "rename" not in text and "pair_by" not in text


def test_layers_that_could_be_paired_in_several_ways_get_no_offer():
    assert "rename" not in problem("net/left/w net/right/w", "net/up/w net/down/w")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cls/kernel", "output/kernel"),
        ("cls/seq_relationship/output_weights", "output_weights"),
        ("logits/kernel", "new_logits/kernel"),
        ("bert/cls/output_weights", "bert/output_weights"),
    ],
)
@pytest.mark.parametrize("scope", ["bert", "model"])
def test_a_new_head_is_not_offered_the_old_one(old, new, scope):
    model = {name.replace("bert", scope): shape for name, shape in bert(2, 8).items()}
    text = problem({**model, new.replace("bert", scope): [2, 8]}, {**bert(2, 8), old: [2, 8]})
    renames = [line.split("  (")[0].strip() for line in text.splitlines() if "_rename=" in line]
    assert renames == ([] if scope == "bert" else ["--restore_rename=bert=model"]), text
    assert "pair_by" not in text


@pytest.mark.parametrize("has_a_graph", [False, True])
def test_a_sum_of_the_loss_after_a_new_head_does_not_make_it_an_inner_layer(
    tmp_path, graph, has_a_graph
):
    def build(head):
        loss = tf.reduce_sum(dense(dense(given("x", 6), "body"), head))
        return [loss + tf.get_variable("sum_of_losses", [], trainable=False)]

    save_model(tmp_path / "m", lambda: build("softmax"))
    build("my_head")
    model = {each.op.name: each.shape.as_list() for each in tf.global_variables()}
    if has_a_graph:
        with pytest.raises(tr.PlanError) as raised:
            tr.Restorer(tmp_path / "m")
        text = str(raised.value)
    else:
        text = problem(model, {n.replace("my_head", "softmax"): s for n, s in model.items()})
    assert "my_head" in text and "rename" not in text and "pair_by" not in text


def test_the_same_head_in_another_spelling_is_offered():
    text = problem(
        {**bert(2, 8), "Logits/kernel": [8, 2]}, {**bert(2, 8), "logits/weights": [8, 2]}
    )
    assert "This would match it" in text


@pytest.mark.parametrize(("names", "is_offered"), [("a x c", True), ("a b x", False)])
def test_the_graphs_vouch_for_an_inner_layer_and_not_for_a_head(tmp_path, graph, names, is_offered):
    def build(names):
        x = given("x", 6)
        for name in names.split():
            x = dense(x, name)
        return [x]

    save_model(tmp_path / "m", lambda: build("a b c"))
    build(names)
    with pytest.raises(tr.PlanError) as raised:
        tr.Restorer(tmp_path / "m")
    assert ("rename" in str(raised.value), "pair_by" in str(raised.value)) == (is_offered,) * 2


def test_an_order_of_axes_is_offered_plainly_only_if_no_other_fits():
    ours, theirs = (
        {"a/w": [3, 3, 3, 8], "b/w": [3, 3, 8, 5]},
        {"a/w": [8, 3, 3, 3], "b/w": [5, 3, 3, 8]},
    )
    text = problem(ours, theirs)
    assert "a/w=1,2,3,0" in text and "2,3,1,0" not in text and "if you know" not in text
    assert problem({"a/w": ours["a/w"]}, theirs).count("if you know that the source stores") == 2


def convolution(name, transposed, channels):
    x, kernel = given("x", 4, 4, 8), [3, 3, 8, channels]
    if not transposed:
        return [tf.nn.conv2d(x, tf.get_variable(name, kernel), 1, "SAME")]
    kernel = tf.get_variable(name, [3, 3, channels, 8])
    return [tf.nn.conv2d_transpose(x, kernel, [1, 4, 4, channels], 1)]


@pytest.mark.parametrize(("name", "channels"), [("up/conv/w", 3), ("up/conv_transpose/w", 8)])
def test_a_convolution_is_not_offered_to_a_transposed_one(tmp_path, graph, name, channels):
    save_model(tmp_path / "m", lambda: convolution("up/conv/w", False, channels))
    convolution(name, True, channels)
    with pytest.raises(tr.PlanError) as raised:
        tr.Restorer(tmp_path / "m")
    assert "_transpose=" not in str(raised.value) and "rename" not in str(raised.value)


def test_outputs_that_the_graph_splits_are_not_offered_an_overlap(graph):
    tf.split(given("x", 4) @ tf.get_variable("fc/w", [4, 8]), 2, 1)
    with pytest.raises(tr.PlanError) as raised:
        tr.Restorer(floats(fc__w=(4, 6)))
    assert "overlap" not in str(raised.value)


@pytest.mark.parametrize("form", ["/{}", "{}/", "net//{}"])
def test_a_key_with_an_empty_segment_still_gets_the_plans_error(session, form):
    tf.get_variable("a", [2]), tf.get_variable("b/c", [3])
    source = {form.format("a"): np.ones(2, "float32"), form.format("b/c"): np.ones(3, "float32")}
    with pytest.raises(tr.PlanError, match="b/c"):
        tr.restore(session, source)
