"""A trainer in each kind of loop. Each starts or resumes in `run/`, and trains two steps."""

import pytest

from tests.support.stock import tf

_BY_HAND = """
loss, train = training()
saver, session = tf.train.Saver(), tf.Session()
session.run(tf.global_variables_initializer())
if tf.train.latest_checkpoint("run"):
    saver.restore(session, tf.train.latest_checkpoint("run"))
else:
    saver.save(session, "run/model.ckpt", 0)
step = {step}
step(), step()
saver.save(session, "run/model.ckpt", tf.train.get_global_step())
"""
_COMPILED = """None
from tensorflow.core.protobuf.config_pb2 import CallableOptions
step = session._make_callable_from_options(CallableOptions(target=[train.name]))"""
_UNRELATED = """
with tf.Graph().as_default(), tf.Session() as session:
    count = tf.get_variable("count", [2])
    session.run(count.initializer)
    session.run(count + 1)
"""
LOOPS = {
    "session": _BY_HAND.format(step="lambda: session.run(train)"),
    "make_callable": _BY_HAND.format(step="session.make_callable(train)"),
    "compiled": _BY_HAND.format(step=_COMPILED),
    "after another graph": _UNRELATED + _BY_HAND.format(step="lambda: session.run(train)"),
    "monitored": """
loss, train = training()
with tf.train.MonitoredTrainingSession(checkpoint_dir="run") as session:
    session.run(train), session.run(train)
""",
    "supervisor": """
loss, train = training()
batch = tf.train.range_input_producer(10).dequeue()
supervisor = tf.train.Supervisor(logdir="run", save_model_secs=0)
with supervisor.managed_session() as session:
    supervisor.saver.save(session, "run/model.ckpt", tf.train.get_global_step())
    session.run([train, batch]), session.run(train)
    supervisor.saver.save(session, "run/model.ckpt", tf.train.get_global_step())
""",
    "slim": """
import threading, tf_slim as slim
loss = tf.reduce_mean(tf.square(network()))
train = slim.learning.create_train_op(loss, tf.train.MomentumOptimizer(0.0, 0.9))
done = int((tf.train.latest_checkpoint("run") or "-0").rpartition("-")[2])

# A thread of slim's saves at once. If it ended after the last save, its step would count as newest.
has_saved = threading.Event()
class Saver(tf.train.Saver):
    def save(self, *args, **keywords):
        super().save(*args, **keywords)
        has_saved.set()
def step(*args):
    result = slim.learning.train_step(*args)
    has_saved.wait()
    return result
slim.learning.train(train, "run", step, number_of_steps=done + 2, saver=Saver())
""",
    "estimator": """
def model_fn(features, mode):
    if mode == "eval":
        return tf.estimator.EstimatorSpec(mode, loss=tf.reduce_mean(network()))
    loss, train = training()
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)
estimator = tf.estimator.Estimator(model_fn, "run")
for _ in range(2):
    estimator.train(lambda: tf.zeros([1]), steps=1)
    estimator.evaluate(lambda: tf.zeros([1]), steps=1)
""",
}
needs_estimator = pytest.mark.skipif(not hasattr(tf, "estimator"), reason="2.16 dropped Estimator")
each_loop = pytest.mark.parametrize(
    "loop",
    [
        pytest.param(code, id=name, marks=[needs_estimator] if name == "estimator" else [])
        for name, code in LOOPS.items()
    ],
)

KERAS = """
from tests.support.models import keras
x = keras.Input([4])
hidden = keras.layers.Dense(6, name="body", use_bias=False)(x)
net = keras.Model(x, keras.layers.Dense(3, name="logits")(hidden))
net.compile(getattr(keras.optimizers, "legacy", keras.optimizers).SGD(0.0), "mse")
"""
FIT = """
net.fit(np.ones((2, 4)), np.ones((2, 3)), verbose=0)
"""
