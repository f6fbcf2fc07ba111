"""The commands that `graph` prints take a model for inference out of its training graph."""

import shlex
import shutil

import numpy as np
import pytest
from tensorflow.python.training import moving_averages

import tf1_restore as tr
from tests.export import trainers
from tests.export.small import Converted, X, dense
from tests.support.models import keras, randomize
from tests.support.stock import TF1, save_graph, tf
from tf1_restore.cli.main import main


@pytest.mark.parametrize("train", ["train_from_an_iterator", "train_under_an_estimator"])
@pytest.mark.parametrize("model", trainers.FEATURES, ids=lambda model: model.__name__)
def test_the_printed_commands_give_the_model_for_inference(
    tmp_path, monkeypatch, capsys, model, train
):
    if "estimator" in train and not hasattr(tf, "estimator"):
        pytest.skip("2.16 dropped Estimator")
    monkeypatch.chdir(tmp_path)
    getattr(trainers, train)(model, tmp_path / "run")
    capsys.readouterr()
    main(["graph", "run"])
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    for command in (row[1] for row in rows if row[0] == "command"):
        assert main(shlex.split(command)[1:]) == 0
        printed = capsys.readouterr().out
        assert "is now open" in printed and "in another batch" in printed, printed
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.loader.load(session, ["serve"], "saved_model").signature_def
    inputs, outputs = signature["serving_default"].inputs, signature["serving_default"].outputs
    assert inputs.keys() == trainers.FEATURES[model].keys()
    for count in (1, 7):
        values = trainers.examples(model, count)
        expected = trainers.built_for_inference(model, "run", values).values()
        feeds = {inputs[name].name: value for name, value in values.items()}
        names = [each.name for each in outputs.values()]
        served = Converted(tmp_path / "saved_model", None).run(names, feeds)
        feeds = {f"{name.replace(':0', '').replace(':', '_')}:0": v for name, v in feeds.items()}
        for results in (served, Converted(tmp_path / "frozen.pb", None).run(names, feeds)):
            assert len(results) == len(expected)
            for head in expected:
                alike = [each for each in results if each.shape == head.shape]
                assert any(np.allclose(each, head, 1e-4, 1e-5) for each in alike)


def by_hand(x, training):
    mean, variance = (tf.get_variable(name, [2], trainable=False) for name in ("mean", "variance"))
    if training:
        stored, (mean, variance) = (mean, variance), tf.nn.moments(x, [0], keepdims=True)
        for average, now in zip(stored, (mean, variance)):
            average.assign(0.9 * average + 0.1 * tf.squeeze(now))
    return (x - mean) / tf.sqrt(variance + 1e-3)


def with_a_deviation(x, training):
    mean, deviation = (tf.get_variable(name, [2], trainable=False) for name in ("mean", "std"))
    if training:
        stored, mean, deviation = (mean, deviation), tf.reduce_mean(x, 0), tf.math.reduce_std(x, 0)
        for average, now in zip(stored, (mean, deviation)):
            average.assign(0.9 * average + 0.1 * now)
    return (x - mean) / deviation


def in_a_branch(x, training):
    moments, averages = tf.nn.moments(x, [0]), tf.train.ExponentialMovingAverage(0.9)

    def updated():
        with tf.control_dependencies([averages.apply(moments)]):
            return [tf.identity(each) for each in moments]

    mean, variance = tf.cond(
        tf.constant(training), updated, lambda: [averages.average(m) + 0 for m in moments]
    )
    return (x - mean) / tf.sqrt(tf.abs(variance))


def debiased(keeps_the_quotient):
    """Its averages start at 0, and a count makes up for that. Sonnet stores the quotient."""

    def average(name, now, training):
        hidden, count, quotient = (
            tf.get_variable(f"{name}/{leaf}", shape, trainable=False, use_resource=True)
            for leaf, shape in (("hidden", [2]), ("count", []), ("quotient", [2]))
        )
        if not training:
            return quotient if keeps_the_quotient else hidden / (1 - 0.9**count)
        with tf.control_dependencies(
            [hidden.assign_sub(0.1 * (hidden - now)), count.assign_add(1)]
        ):
            if keeps_the_quotient:
                quotient.assign(hidden / (1 - 0.9**count))
        return now

    def norm(x, training):
        moments = zip(("mean", "variance"), tf.nn.moments(x, [0]))
        mean, variance = (average(*each, training) for each in moments)
        return (x - mean) / tf.sqrt(tf.abs(variance))

    return norm


def by_moving_averages(zero_debias):
    """The stored statistics have moving averages of their own, which are not the model's."""

    def norm(x, training):
        stored = [tf.get_variable(name, [2], trainable=False) for name in ("mean", "variance")]
        moments = tf.nn.moments(x, [0]) if training else stored
        for average, now in zip(stored, moments) if training else ():
            moving_averages.assign_moving_average(average, now, 0.9, zero_debias)
        if training:
            step = tf.train.get_or_create_global_step()
            tf.train.ExponentialMovingAverage(0.9, step).apply(stored), step.assign_add(1)
        return (x - moments[0]) / tf.sqrt(tf.abs(moments[1]))

    return norm


def averaged_from_the_last_batch(x, training):
    last = [tf.get_variable(name, [2], trainable=False) for name in ("mean", "variance")]
    averages = tf.train.ExponentialMovingAverage(0.9)
    averages.apply(last)
    moments = tf.nn.moments(x, [0]) if training else [averages.average(each) for each in last]
    for stored, now in zip(last, moments) if training else ():
        stored.assign(now)
    return (x - moments[0]) / tf.sqrt(moments[1])


def in_keras(**settings):
    def norm(x, training):
        layer = keras.layers.BatchNormalization(name="bn", **settings)
        return layer(x[:, None, None], training=training)[:, 0, 0]

    return norm


def in_a_function(x, training):
    layer = keras.layers.BatchNormalization(name="bn")
    layer.build(x.shape)
    return tf.function(lambda x: layer(x, training=training))(x)


NORMS = {
    "by hand": by_hand,
    "with a deviation": with_a_deviation,
    **({"in a branch": in_a_branch} if TF1 else {}),
    "debiased into a variable": debiased(True),
    "debiased by TensorFlow": by_moving_averages(True),
    "with averages of averages": by_moving_averages(False),
    "averaged from the last batch": averaged_from_the_last_batch,
    "fused": in_keras(fused=True),
    "from moments": in_keras(fused=False),
    "in a function": in_a_function,
}


@pytest.mark.parametrize("kind", NORMS)
def test_batch_norm_takes_the_statistics_that_its_updates_write(session, convert, kind):
    tf.identity(NORMS[kind](dense(), True), name="y")
    randomize(session)
    converted = convert(session)
    with tf.Graph().as_default(), tf.Session() as other:
        y = NORMS[kind](dense(), False)
        tr.copy_variables(session, other)
        np.testing.assert_allclose(converted.run(), other.run(y, {"x:0": X}), 1e-4, 1e-5)
    as_built = convert(session, training_mode=True)
    np.testing.assert_allclose(as_built.run(), session.run("y:0", {"x:0": X}), 1e-4, 1e-5)


@pytest.mark.parametrize("behind_a_switch", [False, True])
def test_statistics_that_were_never_updated_are_refused(session, convert, behind_a_switch):
    training = tf.placeholder_with_default(True, []) if behind_a_switch else True
    tf.identity(in_keras()(dense(), training), name="y")
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="still exactly 0 and 1.*--training_mode"):
        convert(session)


@pytest.mark.parametrize("behind_a_switch", [False, True])
def test_a_frozen_norm_needs_no_trained_statistics(session, convert, behind_a_switch):
    training = tf.placeholder_with_default(True, []) if behind_a_switch else True
    frozen, trained = (keras.layers.BatchNormalization(name=name) for name in ("frozen", "trained"))
    x = frozen(dense(), training=False)
    tf.identity(trained(x, training=training), name="y")
    expected = trained(x, training=False)
    randomize(session)
    session.run(tf.variables_initializer(frozen.weights))
    np.testing.assert_allclose(convert(session).run(), session.run(expected, {"x:0": X}), 1e-4)


@pytest.mark.parametrize("fed", [False, True])
def test_the_command_has_one_of_the_towers(tmp_path, monkeypatch, session, fed):
    batch = tf.data.make_one_shot_iterator(
        tf.data.Dataset.from_tensors(np.tile(X, [2, 1]))
    ).get_next()
    batch = tf.placeholder(tf.float32, [None, 2]) if fed else batch
    body, *heads = (keras.layers.Dense(width) for width in (2, 3, 4))
    towers = [[head(tf.tanh(body(part))) for head in heads] for part in tf.split(batch, 2)]
    loss = sum(error_of(each, tf.placeholder(tf.float32)) for tower in towers for each in tower)
    tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    save_graph(session, tmp_path / "m")
    monkeypatch.chdir(tmp_path)
    assert main(["saved_model", "m", "out", *tr.describe_graph("m").freeze_flags]) == 0
    expected = session.run([head(tf.tanh(body(X[:1]))) for head in heads])
    with tf.Graph().as_default(), tf.Session() as other:
        signature = tf.saved_model.loader.load(other, ["serve"], "out").signature_def[
            "serving_default"
        ]
        (x,) = signature.inputs.values()
        results = other.run([each.name for each in signature.outputs.values()], {x.name: X[:1]})
    assert len(results) == 2
    for actual, wanted in zip(sorted(results, key=np.size), expected):
        np.testing.assert_allclose(actual, wanted, 1e-4, 1e-6)


@pytest.mark.parametrize("kind", ["flag", "keep_prob", "variable"])
def test_a_switch_that_defaults_to_training_now_defaults_to_inference(
    session, convert, either_flow, kind
):
    x = dense()
    if kind == "keep_prob":
        y, training = tf.nn.dropout(x, tf.placeholder_with_default(0.5, [], "on")), 0.01
    else:
        on = (
            tf.placeholder_with_default(True, [], "on")
            if kind == "flag"
            else tf.Variable(True, name="on")
        )
        y, training = tf.cond(tf.identity(on), lambda: tf.nn.dropout(x, rate=0.99), lambda: x), True
    tf.identity(y, name="y")
    session.run(tf.global_variables_initializer())
    converted, expected = convert(session), session.run(x, {"x:0": X})
    np.testing.assert_allclose(converted.run(), expected, 1e-5)
    if kind != "variable":
        assert not np.allclose(converted.run(feeds={"x:0": X, "on:0": training}), expected)
    assert not np.allclose(convert(session, constants={"on": training}).run(), expected)


def test_a_pinned_rate_wins_and_other_dropout_still_goes(session, convert):
    x, keep = dense(), tf.placeholder(tf.float32, [], "keep")
    (
        tf.identity(tf.nn.dropout(x, keep), name="sampled"),
        tf.identity(tf.nn.dropout(x, 0.5), name="y"),
    )
    session.run(tf.global_variables_initializer())
    converted = convert(session, outputs="sampled,y", constants={"keep": 0.01})
    sampled, y = converted.run(["sampled:0", "y:0"])
    np.testing.assert_allclose(y, session.run(x, {"x:0": X}), 1e-5)
    assert not np.allclose(sampled, y)


@pytest.mark.parametrize("name", ["use_latest", "use_retrieval"])
@pytest.mark.parametrize("default", [False, True])
def test_a_flag_that_is_not_about_training_is_left_alone(tmp_path, session, name, default):
    x, flag = dense(), tf.placeholder_with_default(default, [], name)
    tf.identity(tf.cond(flag, lambda: 2 * x, lambda: x), name="y")
    tf.identity(tf.cond(tf.placeholder(tf.bool, [], "isTest"), lambda: x, lambda: -x), name="out")
    save_graph(session, tmp_path / "m")
    assert tr.describe_graph(tmp_path).switches == {"isTest": True}
    frozen = Converted(tmp_path / "m.pb", tr.freeze(tmp_path, tmp_path / "m.pb", outputs="y"))
    np.testing.assert_allclose(frozen.run(), session.run("y:0", {"x:0": X}), 1e-5)


def recurrent(x):
    def step(state, now):
        return tf.tanh(state + now)

    return tf.scan(
        step, tf.transpose(tf.reshape(x, [size_of(x), 2, 1]), [1, 0, 2]), tf.zeros([size_of(x), 1])
    )[-1]


def size_of(x):
    return int(x.shape[0])


BAKED = {
    "a reshape with a -1": lambda x: tf.reshape(
        tf.reshape(x, [size_of(x) * 2, 1]), [size_of(x), -1]
    ),
    "a tile": lambda x: tf.concat([tf.tile(tf.constant([[1.0, 2.0]]), [size_of(x), 1]), x], 1),
    "a tiled weight": lambda x: tf.concat([tf.tile(tf.Variable([[1.0]]), [size_of(x), 1]), x], 1),
    "a range": lambda x: tf.gather(tf.reshape(x, [-1, 1]), tf.range(size_of(x)) * 2),
    "a first state": recurrent,
    "a cell's zero state": lambda x: tf.concat(
        [tf.fill(tf.concat([[size_of(x)], [1]], 0), 0.0), x], 1
    ),
    "Keras's transposed convolution": lambda x: keras.layers.Conv2DTranspose(2, 2)(
        x[:, None, None]
    ),
    "a table in shards": lambda x: tf.nn.embedding_lookup(
        tf.get_variable("table", [7, 2], partitioner=tf.fixed_size_partitioner(2)),
        tf.cast(tf.abs(x) * 3, tf.int32) % 7,
    ),
    "a transposed convolution": lambda x: tf.nn.conv2d_transpose(
        x[:, None, None], tf.get_variable("up", [2, 2, 1, 2]), [size_of(x), 2, 2, 1], 2
    ),
}


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("kind", BAKED)
def test_a_batch_size_that_was_baked_in_is_opened(session, convert, flow_v1, kind, size):
    tf.identity(BAKED[kind](dense(tf.placeholder(tf.float32, [size, 2], "x"))), name="y")
    session.run(tf.global_variables_initializer())
    converted = convert(session)
    assert f"The batch size was {size}, and is now open." in converted.result.notes
    expected = [session.run("y:0", {"x:0": [row] * size})[0] for row in X]
    np.testing.assert_allclose(converted.run(), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("layer", ["LSTM", "GRU", "LayerNormalization"])
def test_the_batch_size_of_kerass_layers_is_opened(session, convert, layer):
    x = dense(tf.placeholder(tf.float32, [5, 2], "x"))
    layer = getattr(keras.layers, layer)(1 if "Norm" in layer else 3)
    tf.identity(layer(tf.stack([x, x * x, -x], 1)), name="y")
    session.run(tf.global_variables_initializer())
    converted = convert(session)
    assert "The batch size was 5, and is now open." in converted.result.notes
    expected = [session.run("y:0", {"x:0": [row] * 5})[0] for row in X]
    np.testing.assert_allclose(converted.run(), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("size", [1, 3])
def test_a_batch_whose_examples_depend_on_each_other_stays_fixed(session, convert, size):
    x = dense(tf.placeholder(tf.float32, [size, 2], "x"))
    tf.identity(x + tf.reduce_max(x, 0) + tf.reduce_min(x, 0), name="y")
    session.run(tf.global_variables_initializer())
    result = convert(session).result
    assert f"The batch size stays {size}" in result.notes[0]
    assert ("depends on the rest of its batch" in result.comparison) == (size > 1)


def test_nan_is_refused(session, convert):
    tf.sqrt(dense() - 1e3, name="y")
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="y:0 is NaN.*--sample"):
        convert(session)


def test_an_output_that_is_only_a_constant_is_refused(session, convert):
    tf.multiply(dense(), tf.constant(2.0, name="y"), name="doubled")
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="no input and no variable.*goes into doubled"):
        convert(session)


def streaming():
    state = tf.get_variable("state", initializer=[[1.0, 2.0]], use_resource=True)
    y = tf.tanh(dense(tf.placeholder(tf.float32, [1, 2], "x")) + state, name="y")
    tf.group(state.assign(y), name="update_state")
    tf.group(state.assign(tf.zeros([1, 2])), name="initialize_state")


def test_a_state_whose_update_is_run_apart_is_refused_or_kept(tmp_path, session, convert):
    streaming()
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="carries a state in state"):
        convert(session)
    with pytest.raises(tr.Error, match="--keep_variables=state"):
        convert(session, outputs="y,update_state")
    frozen = tr.freeze(session, outputs="y,update_state,initialize_state", keep_variables="state")
    with tf.Graph().as_default(), tf.Session() as other:
        tf.import_graph_def(frozen.graph_def, name="")
        for op in ("initialize_state", "update_state"):
            results = [
                (each.run(op, feeds), each.run("y:0", feeds))[1]
                for each in (session, other)
                for feeds in [{"x:0": X[:1]}]
            ]
            np.testing.assert_allclose(*results, 1e-5)


def test_updates_are_not_removed_where_the_check_cannot_run(session, convert):
    count = tf.get_variable("count", initializer=0.0, use_resource=True)
    with tf.control_dependencies([count.assign_add(1.0)]):
        x = tf.strings.to_number(tf.placeholder(tf.string, [None, 2], "text"))
        tf.add(dense(x), count, name="y")
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="updates of count would be removed.*--sample"):
        convert(session)


HARMLESS = {
    "check_numerics": lambda x: tf.check_numerics(x, "x"),
    "GuaranteeConst": tf.guarantee_const,
    "DeepCopy": lambda x: tf.raw_ops.DeepCopy(x=x),
    "Empty": lambda x: x + tf.raw_ops.Empty(shape=[2], dtype=tf.float32, init=True),
}


@pytest.mark.parametrize("op", HARMLESS)
def test_harmless_ops_stop_no_check(session, convert, op):
    tf.matmul(HARMLESS[op](dense()), tf.get_variable("head", [2, 2]), name="y")
    session.run(tf.global_variables_initializer())
    assert convert(session).result.compared and tr.compare(session, session).agrees


def test_one_graph_beside_the_checkpoints_of_a_run(tmp_path, session):
    """As facenet saves."""
    tf.identity(dense(), name="y")
    saver = tf.train.Saver()
    for step in (9, 10):
        session.run(tf.global_variables_initializer())
        saver.save(session, str(tmp_path / "run/model-r.ckpt"), step, write_meta_graph=False)
    saver.export_meta_graph(str(tmp_path / "run/model-r.meta"))
    shutil.copytree(
        tmp_path / "run", tmp_path / "bare", ignore=shutil.ignore_patterns("checkpoint")
    )
    for source in ("run", "bare", "run/model-r.meta"):
        assert tr.describe_graph(tmp_path / source).outputs == ("y",)
        path = tmp_path / "m.pb"
        frozen = Converted(path, tr.freeze(tmp_path / source, path, outputs="y", overwrite=True))
        np.testing.assert_allclose(frozen.run(), session.run("y:0", {"x:0": X}), 1e-5)
        assert tr.compare(tmp_path / source, session).agrees
    assert tr.to_saved_model(tmp_path / "run", tmp_path / "served", outputs="y").compared


@pytest.mark.skipif(TF1, reason="only TensorFlow 2 has that op")
def test_an_old_server_can_load_a_partitioned_variable(tmp_path, session):
    tf.identity(dense(), name="y")
    session.run(tf.global_variables_initializer())
    tr.to_saved_model(session, tmp_path / "m", outputs="y")
    assert b"\x12\x11DisableCopyOnRead" not in (tmp_path / "m/saved_model.pb").read_bytes()


def parsed(text, many):
    specs = {
        "label": tf.FixedLenFeature([], tf.int64),
        "pixels": tf.FixedLenFeature([2], tf.float32),
    }
    specs["boxes"] = tf.VarLenFeature(tf.float32)
    features = (tf.parse_example if many else tf.parse_single_example)(text, specs)
    return features["label"], features["pixels"] / 255


def from_a_dataset(dataset):
    return tf.data.make_initializable_iterator(dataset).get_next()[1]


PIPELINES = {
    "a queue": lambda: tf.train.batch(parsed(tf.constant(""), False), 2)[1],
    "a batch that is parsed": lambda: from_a_dataset(
        tf.data.Dataset.from_tensors([""])
        .map(lambda text: parsed(text, True))
        .map(lambda a, b: (a, -b))
    ),
    "placeholders": lambda: from_a_dataset(
        tf.data.Dataset.from_tensor_slices(
            (tf.zeros([4]), tf.placeholder(tf.float32, [4, 2], "pixels"))
        ).batch(2)
    ),
}


@pytest.mark.parametrize("kind", PIPELINES)
def test_an_input_has_the_name_of_its_feature(tmp_path, session, kind):
    x = PIPELINES[kind]()
    tf.identity(dense(x), name="y")
    session.run(tf.global_variables_initializer())
    assert list(tr.to_saved_model(session, tmp_path / "m", outputs="y", inputs=x).inputs) == [
        "pixels"
    ]


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("switched", [False, True])
def test_what_feeds_the_loss_is_found_behind_batch_norm(
    tmp_path, graph, either_flow, fused, switched
):
    rows = np.zeros([8, 2], "f"), np.zeros(8, "i")
    dataset = tf.data.Dataset.from_tensor_slices(rows).batch(4)
    x, labels = tf.data.make_one_shot_iterator(dataset).get_next()
    training = tf.placeholder(tf.bool, [], "is_training") if switched else True
    hidden = tf.nn.relu(in_keras(fused=fused)(keras.layers.Dense(2)(x), training))
    heads = [keras.layers.Dense(3)(hidden) for _ in range(5)]
    loss = tf.add_n([tf.losses.sparse_softmax_cross_entropy(labels, head) for head in heads])
    tf.train.AdamOptimizer().minimize(loss)
    tf.train.export_meta_graph(str(tmp_path / "m.meta"))
    outputs = tr.describe_graph(tmp_path / "m.meta").freeze_flags[0].split("=")[1]
    assert sorted(outputs.split(",")) == [head.op.name for head in heads]


def test_a_term_of_the_loss_is_no_head_and_brings_in_no_label(tmp_path, graph):
    x, label = (tf.placeholder(tf.float32, [None], name) for name in ("x", "label"))
    weight, bias = tf.Variable(1.0), tf.Variable(0.0)
    tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(label - x * weight - bias))
    tf.add(x * weight, bias, "y")
    tf.train.export_meta_graph(str(tmp_path / "m.meta"))
    assert tr.describe_graph(tmp_path / "m.meta").needed_inputs == ("x",)


def kept(x):
    return tf.random.uniform(tf.shape(x)) < 0.8


DROPOUT = {
    "by where": lambda x: tf.where(kept(x), x / 0.8, tf.zeros_like(x)),
    "by a binomial": lambda x: x * tf.where(kept(x), tf.ones_like(x), tf.zeros_like(x)) / 0.8,
    "gaussian": lambda x: x * tf.random.normal(tf.shape(x), 1.0, 0.3),
    "in float16": lambda x: x * tf.cast(tf.nn.dropout(tf.ones([2], tf.float16), rate=0.3), x.dtype),
}
NOISE = {
    "a mask that nothing makes up for": lambda x: x * tf.cast(kept(x), x.dtype),
    "added": lambda x: x + tf.random.normal(tf.shape(x), stddev=0.3),
    "a skipped layer": lambda x: tf.cond(tf.random.uniform([]) < 0.7, lambda: 2 * x, lambda: x),
}
SAMPLING = {
    "a latent": lambda x: x + tf.exp(x) * tf.random.normal(tf.shape(x)),
    "a unit that fires": lambda x: tf.cast(tf.random.uniform(tf.shape(x)) < x, x.dtype),
    "a further input": lambda x: tf.concat([x, tf.random.uniform(tf.shape(x))], 1)[:, 1:3],
}


def before_a_layer(session, change):
    """Gives what the model computes without the change."""
    hidden, kernel = dense(), tf.get_variable("last", [2, 2])
    tf.matmul(change(hidden), kernel, name="y")
    randomize(session)
    return session.run(hidden, {"x:0": X}) @ session.run(kernel)


@pytest.mark.parametrize("kind", DROPOUT)
def test_dropout_is_removed_however_it_is_written(session, convert, kind):
    expected = before_a_layer(session, DROPOUT[kind])
    np.testing.assert_allclose(convert(session).run(), expected, 1e-5)


@pytest.mark.parametrize("kind", NOISE)
def test_other_noise_before_a_layer_is_refused(session, convert, either_flow, kind):
    before_a_layer(session, NOISE[kind])
    with pytest.raises(tr.Error, match="Noise for training.*--training_mode"):
        convert(session)


@pytest.mark.parametrize("kind", SAMPLING)
def test_a_model_that_samples_still_does(session, convert, kind):
    before_a_layer(session, SAMPLING[kind])
    assert "is random" in convert(session).result.comparison


def test_statistics_that_are_stored_as_sums_are_refused(session, convert):
    x = dense()
    mean, variance = moments = tf.nn.moments(x, [0])
    for now in moments:
        stored = tf.Variable([1.0, 2.0], trainable=False)
        stored.assign(0.9 * stored + now)
    tf.identity((x - mean) / tf.sqrt(variance), name="y")
    randomize(session)
    with pytest.raises(tr.Error, match="Batch norm in training mode"):
        convert(session)


def centred_with_a_weight(x, training):
    total, weight = (tf.get_variable(n, s, trainable=False) for n, s in (("t", [2]), ("n", [])))
    mean = tf.reduce_mean(x, 0)
    total.assign(0.9 * total + 0.1 * mean), weight.assign(0.9 * weight + 0.1)
    return x - mean


def centred_with_a_sum(x, training):
    mean = tf.reduce_mean(x, 0)
    tf.get_variable("total", [2], trainable=False).assign_add(mean)
    return x - mean


@pytest.mark.parametrize("norm", [debiased(False), centred_with_a_weight, centred_with_a_sum])
def test_statistics_that_only_inference_corrects_are_refused(session, convert, norm):
    tf.identity(norm(dense(), True), name="y")
    randomize(session)
    with pytest.raises(tr.Error, match="Batch norm in training mode.*--training_mode"):
        convert(session)
    as_built = convert(session, training_mode=True)
    np.testing.assert_allclose(as_built.run(), session.run("y:0", {"x:0": X}), 1e-4, 1e-5)


def test_the_counters_of_training_correct_no_statistics(session, convert):
    x = dense()
    step = tf.Variable(0, trainable=False)
    tf.train.AdamOptimizer().minimize(tf.identity(by_hand(x, True), name="y"), step)
    tf.Variable(0, trainable=False, name="epoch").assign_add(1)
    randomize(session)
    hidden, mean, variance = session.run([x, *tf.global_variables("mean|variance")], {"x:0": X})
    expected = (hidden - mean) / np.sqrt(variance + 1e-3)
    np.testing.assert_allclose(convert(session).run(), expected, 1e-4, 1e-5)


def error_of(head, label):
    return tf.reduce_mean(tf.square(head - label))


def in_stages(x, label):
    first = keras.layers.Dense(2)(x)
    second = keras.layers.Dense(2)(tf.concat([x, first], 1))
    return [first, second], error_of(first, label) + error_of(second, label)


def with_learned_weights(x, label):
    heads = [keras.layers.Dense(2)(x) for _ in range(2)]
    return heads, sum(error_of(head, label) * tf.exp(tf.Variable(0.0)) for head in heads)


def with_a_sampled_loss(x, label):
    head = keras.layers.Dense(2)(x)
    table, biases = tf.get_variable("table", [9, 2]), tf.get_variable("biases", [9])
    ids = tf.cast(label[:, :1], tf.int64)
    return [head], tf.reduce_mean(tf.nn.nce_loss(table, biases, ids, head, 3, 9))


@pytest.mark.parametrize("model", [in_stages, with_learned_weights, with_a_sampled_loss])
def test_the_command_has_the_heads_of_any_loss(tmp_path, graph, model):
    heads, loss = model(*(tf.placeholder(tf.float32, [None, 2], name) for name in ("x", "label")))
    tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    tf.train.export_meta_graph(str(tmp_path / "m.meta"))
    outputs = tr.describe_graph(tmp_path / "m.meta").freeze_flags[0].split("=")[1]
    assert sorted(outputs.split(",")) == [head.op.name for head in heads]
