"""The models of torch_side.py, as a TensorFlow user would write them."""

import numpy as np

from tests.support.stock import tf


def weight(name, *shape):
    low = 0.5 if "variance" in name else -0.5
    return tf.get_variable(name, shape, initializer=tf.random_uniform_initializer(low, low + 1))


def dense(x, scope, width, bias=True):
    y = tf.tensordot(x, weight(f"{scope}/kernel", int(x.shape[-1]), width), 1)
    return y + weight(f"{scope}/bias", width) if bias else y


def layer_norm(x, scope, epsilon):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    beta, gamma = (weight(f"{scope}/{leaf}", int(x.shape[-1])) for leaf in ("beta", "gamma"))
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)


def cnn():
    images = tf.placeholder(tf.float32, [2, 4, 9, 9])
    x = tf.transpose(images, [0, 2, 3, 1])
    for scope in ("stage_0", "stage_1"):
        x = tf.nn.conv2d(x, weight(f"{scope}/conv/weights", 4, 4, 4, 4), [1] * 4, "VALID")
        leaves = ("gamma", "beta", "moving_mean", "moving_variance")
        statistics = [weight(f"{scope}/bn/{leaf}", 4) for leaf in leaves]
        x = tf.tanh(tf.nn.fused_batch_norm(x, *statistics, epsilon=1e-5, is_training=False)[0])
    x = tf.nn.conv2d_transpose(x, weight("up/kernel", 4, 4, 4, 4), [2, 8, 8, 4], 2, "VALID")
    x += weight("up/bias", 4)
    x = tf.nn.depthwise_conv2d(x, weight("depthwise/weights", 2, 2, 4, 2), [1] * 4, "VALID")
    x += weight("depthwise/biases", 8)
    x = tf.nn.conv2d(x, weight("mix/kernel", 1, 1, 8, 8), [1] * 4, "VALID") + weight("mix/bias", 8)
    x = tf.reshape(tf.tanh(x), [2, -1, 8])[:, :8]
    x = tf.nn.conv1d(x, weight("line/kernel", 3, 8, 8), 1, "VALID") + weight("line/bias", 8)
    x = tf.transpose(tf.reshape(tf.transpose(x, [0, 2, 1]), [2, 2, 4, 3, 2]), [0, 2, 3, 4, 1])
    x = tf.nn.conv3d(x, weight("volume/kernel", 2, 2, 2, 2, 2), [1] * 5, "VALID")
    return images, dense(tf.tanh(x + weight("volume/bias", 2))[:, 1, 0, 0], "fc", 2)


def block():
    ids = tf.placeholder(tf.int64, [2, 8])
    x = tf.gather(weight("tokens", 8, 8), ids) + weight("places/embeddings", 8, 8)
    query, key, value = (dense(x, scope, 8) for scope in ("query", "key", "value"))
    weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 8)
    x = layer_norm(x + dense(tf.matmul(weights, value), "out", 8), "norm", 1e-5)
    x += dense(tf.nn.relu(dense(x, "ff_0", 16)), "ff_2", 8)
    y = tf.matmul(tf.reshape(x, [-1, 8]), weight("head/weights", 8, 8), transpose_b=True)
    return ids, tf.reshape(y, [2, 8, 8])


def bert(width=16, heads=2, depth=2, length=5):
    """With the names of the original BERT, and its three ways of using an embedding table."""
    ids = tf.placeholder(tf.int64, [2, length])
    x = tf.gather(weight("bert/embeddings/word_embeddings", width, width), ids)
    types = tf.one_hot(tf.zeros_like(tf.reshape(ids, [-1])), 2)
    types = tf.matmul(types, weight("bert/embeddings/token_type_embeddings", 2, width))
    places = weight("bert/embeddings/position_embeddings", width, width)
    x += tf.reshape(types, [2, length, width]) + tf.slice(places, [0, 0], [length, -1])
    x = layer_norm(x, "bert/embeddings/LayerNorm", 1e-12)
    for scope in (f"bert/encoder/layer_{n}" for n in range(depth)):
        query, key, value = (
            tf.reshape(dense(x, f"{scope}/attention/self/{name}", width), [2, length, heads, -1])
            for name in ("query", "key", "value")
        )
        scores = tf.einsum("bihd,bjhd->bhij", query, key) / np.sqrt(width / heads)
        y = tf.reshape(tf.einsum("bhij,bjhd->bihd", tf.nn.softmax(scores), value), [2, length, -1])
        y = dense(y, f"{scope}/attention/output/dense", width)
        x = layer_norm(x + y, f"{scope}/attention/output/LayerNorm", 1e-12)
        y = dense(x, f"{scope}/intermediate/dense", width)
        y = dense(y * (1 + tf.math.erf(y / 2**0.5)) / 2, f"{scope}/output/dense", width)
        x = layer_norm(x + y, f"{scope}/output/LayerNorm", 1e-12)
    return ids, tf.tanh(dense(x[:, 0], "bert/pooler/dense", width))


def gpt2(vocab_size, n_positions, n_embd, n_layer, n_head, **_):
    """With the names and the shapes of the original GPT-2."""

    def norm(x, scope):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        normed = (x - mean) * tf.rsqrt(variance + 1e-5)
        return normed * weight(f"{scope}/g", n_embd) + weight(f"{scope}/b", n_embd)

    def linear(x, scope, width):
        kernel = tf.reshape(weight(f"{scope}/w", 1, int(x.shape[-1]), width), [-1, width])
        return tf.tensordot(x, kernel, 1) + weight(f"{scope}/b", width)

    ids, tokens = tf.placeholder(tf.int32, [2, 7], "ids"), weight("model/wte", vocab_size, n_embd)
    x = tf.gather(tokens, ids) + tf.gather(weight("model/wpe", n_positions, n_embd), tf.range(7))
    for scope in (f"model/h{n}" for n in range(n_layer)):
        fused = linear(norm(x, f"{scope}/ln_1"), f"{scope}/attn/c_attn", 3 * n_embd)
        mixed = attend(*tf.split(fused, 3, 2), n_head, np.triu(np.full((7, 7), -1e10, "f"), 1))
        x += linear(mixed, f"{scope}/attn/c_proj", n_embd)
        h = linear(norm(x, f"{scope}/ln_2"), f"{scope}/mlp/c_fc", 4 * n_embd)
        h *= 0.5 * (1 + tf.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x += linear(h, f"{scope}/mlp/c_proj", n_embd)
    tf.tensordot(norm(x, "model/ln_f"), tokens, [[2], [1]], name="logits")


def attend(query, key, value, heads, mask=0.0):
    batch, length, width = query.shape.as_list()
    query, key, value = (
        tf.transpose(tf.reshape(each, [batch, length, heads, -1]), [0, 2, 1, 3])
        for each in (query, key, value)
    )
    scores = tf.matmul(query, key, transpose_b=True) / (width / heads) ** 0.5
    mixed = tf.matmul(tf.nn.softmax(scores + mask), value)
    return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch, length, width])
