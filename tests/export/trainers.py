"""Models as public trainers build them: from an input pipeline, with training fixed in the graph.

Each takes a dict of features and `training`, and gives its heads by name.
"""

import numpy as np
import tf_slim as slim
from tensorflow.python.framework import ops

from tests.support.models import keras
from tests.support.stock import tf

BATCH = 4
vars(ops).setdefault("Tensor", tf.Tensor)  # slim's batch norm looks for it there


def transformer(features, training):
    """As in BERT, the sizes that are known are baked into reshapes and into a tensor of ones."""

    def linear(x, name, width):
        kernel = tf.get_variable(f"{name}/kernel", [x.shape[-1], width])
        return tf.nn.bias_add(x @ kernel, tf.get_variable(f"{name}/bias", [width]))

    def dropped(x):
        return tf.nn.dropout(x, rate=0.1) if training else x

    def heads(x):
        return tf.transpose(tf.reshape(x, [batch, 6, 2, 4]), [0, 2, 1, 3])

    ids, mask = features["input_ids"], features["input_mask"]
    batch = ids.shape.as_list()[0] or tf.shape(ids)[0]
    x = tf.gather(tf.get_variable("words", [9, 8]), tf.reshape(ids, [-1]))
    x = dropped(
        tf.reshape(x, [batch, 6, 8]) + tf.reshape(tf.get_variable("places", [6, 8]), [1, 6, 8])
    )
    mask = tf.ones([batch, 6, 1]) * tf.cast(tf.reshape(mask, [batch, 1, 6]), tf.float32)
    x = tf.reshape(x, [-1, 8])
    query, key, value = (heads(linear(x, name, 8)) for name in ("query", "key", "value"))
    scores = tf.matmul(query, key, transpose_b=True) + (1 - mask[:, None]) * -1e4
    mixed = tf.transpose(dropped(tf.nn.softmax(scores)) @ value, [0, 2, 1, 3])
    x += dropped(linear(tf.reshape(mixed, [batch * 6, 8]), "output", 8))
    mean, variance = tf.nn.moments(x, [1], keepdims=True)
    x = tf.reshape((x - mean) * tf.rsqrt(variance + 1e-6), [batch, 6, 8])
    return {"logits": linear(dropped(tf.tanh(linear(x[:, 0], "pooler", 8))), "classifier", 3)}


def detector(features, training):
    """Five levels share their two heads, and a block is dropped as a whole now and then."""

    def block(x, name, fused):
        x = keras.layers.Conv2D(4, 3, 2, "same", use_bias=False, name=f"{name}_conv")(x)
        norm = keras.layers.BatchNormalization(momentum=0.5, fused=fused, name=f"{name}_bn")
        x = tf.nn.relu(norm(x, training=training))
        for update in norm.updates if training else ():
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
        return x

    x, results = block(features["image"], "stem", True), {}
    branch = keras.layers.Conv2D(4, 1, name="branch")(x)
    if training:
        branch = branch / 0.8 * tf.floor(0.8 + tf.random.uniform([BATCH, 1, 1, 1]))
    x += branch
    classes, boxes = (keras.layers.Conv2D(n, 1, name=name) for name, n in (("c", 3), ("b", 4)))
    for level in range(5):
        x = block(x, f"level{level}", fused=bool(level % 2))
        results.update({f"classes{level}": classes(x), f"boxes{level}": boxes(x)})
    return results


def slim_classifier(features, training):
    x = features["image"]
    for fused, in_place in ((True, False), (False, True)):
        settings = {"updates_collections": [tf.GraphKeys.UPDATE_OPS]}
        if in_place:
            settings = {"updates_collections": None, "zero_debias_moving_mean": True}
        x = slim.conv2d(x, 4, 3, 2, activation_fn=None)
        x = slim.batch_norm(x, 0.5, is_training=training, fused=fused, scale=True, **settings)
        x = tf.nn.relu(x)
    x = tf.reshape(x, [x.shape.as_list()[0] or -1, 8 * 8 * 4])
    x = tf.nn.dropout(x, rate=0.5) if training else x
    return {"logits": slim.fully_connected(x, 3, None, scope="Logits")}


FEATURES = {
    transformer: {"input_ids": (tf.int64, [6], 9), "input_mask": (tf.int64, [6], 2)},
    detector: {"image": (tf.float32, [32, 32, 3], 1)},
    slim_classifier: {"image": (tf.float32, [32, 32, 3], 1)},
}


def examples(model, count):
    random = np.random.RandomState(count)
    return {
        name: random.uniform(0, high, [count, *shape]).astype(dtype.as_numpy_dtype)
        for name, (dtype, shape, high) in FEATURES[model].items()
    }


def batches(model):
    """A dataset of parsed records, each with a label that sorts between the features."""

    def record(values):
        example = tf.train.Example()
        for name, value in {**values, "input_label": np.int64(1)}.items():
            feature = example.features.feature[name]
            held = feature.int64_list if value.dtype == np.int64 else feature.float_list
            held.value.extend(value.ravel().tolist())
        return example.SerializeToString()

    def parse(text):
        specs = {n: tf.FixedLenFeature(s, dtype) for n, (dtype, s, _) in FEATURES[model].items()}
        parsed = tf.parse_single_example(
            text, {**specs, "input_label": tf.FixedLenFeature([], tf.int64)}
        )
        return {n: tf.cast(t, tf.int32) if t.dtype == tf.int64 else t for n, t in parsed.items()}

    data = examples(model, 8)
    records = [record({name: data[name][n] for name in data}) for n in range(8)]
    dataset = tf.data.Dataset.from_tensor_slices(records).repeat().map(parse)
    return dataset.batch(BATCH, drop_remainder=True).prefetch(1)


def training_op(model, features):
    """Gives the loss and the op."""
    loss = 0
    for name, head in model(features, True).items():
        if name == "logits":
            loss += tf.losses.sparse_softmax_cross_entropy(features["input_label"], head)
        elif name.startswith("classes"):
            loss += tf.losses.sigmoid_cross_entropy(tf.ones_like(head), head)
        else:
            loss += tf.losses.huber_loss(tf.ones_like(head), head)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.get_or_create_global_step()
        return loss, tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss, step)


def train_from_an_iterator(model, directory):
    with tf.Graph().as_default(), tf.Session() as session:
        features = tf.data.make_one_shot_iterator(batches(model)).get_next()
        _, op = training_op(model, features)
        session.run(tf.global_variables_initializer())
        for _ in range(3):
            session.run(op)
        tf.train.Saver().save(session, f"{directory}/model.ckpt")


def train_under_an_estimator(model, directory):
    def model_fn(features, mode):
        loss, op = training_op(model, features)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=op)

    tf.estimator.Estimator(model_fn, str(directory)).train(lambda: batches(model), steps=3)


def built_for_inference(model, directory, values):
    with tf.Graph().as_default(), tf.Session() as session:
        types = {
            name: tf.int32 if value.dtype == np.int64 else tf.float32
            for name, value in values.items()
        }
        inputs = {n: tf.placeholder(types[n], [None, *v.shape[1:]]) for n, v in values.items()}
        heads = model(inputs, False)
        tf.train.Saver().restore(session, tf.train.latest_checkpoint(str(directory)))
        return session.run(heads, {inputs[name]: values[name] for name in values})
