"""A small model under a strategy, with each kind of distributed variable."""

import numpy as np

from tests.support.stock import floats, tf

CPUS = ["/cpu:0", "/cpu:1", "/cpu:2"]
STORED = {
    **floats(net__w=(4, 3), net__moving_mean=(30,), net__seen=(30,), net__first=(3,)),
    "logits/w": np.float32([[1], [2], [3]]),
}
BACKBONE = [name for name in STORED if name.startswith("net/")]


def config():
    return tf.ConfigProto(device_count={"CPU": len(CPUS)})


def mirrored(count=2):
    return tf.distribute.MirroredStrategy(CPUS[:count])


def central_storage():
    return tf.distribute.experimental.CentralStorageStrategy(CPUS[:2], CPUS[0])


def on_read(name, aggregation):
    return tf.get_variable(
        name,
        STORED[name].shape,
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=getattr(tf.VariableAggregation, aggregation),
    )


def model():
    """One replica's work. Gives the loss and the train op, which leaves the backbone alone."""
    w, head = tf.get_variable("net/w", [4, 3]), tf.get_variable("logits/w", [3, 1])
    on_read("net/moving_mean", "MEAN")
    on_read("net/seen", "SUM")
    on_read("net/first", "ONLY_FIRST_REPLICA")
    loss = tf.reduce_sum(tf.matmul(w, head))
    step = tf.train.get_or_create_global_step()
    return loss, tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss, step, var_list=[head])


def build(strategy):
    with strategy.scope():
        tf.train.get_or_create_global_step()
        return strategy.group(strategy.extended.call_for_each_replica(model)[1])


def replica_reads(graph):
    """A read of each handle, found by op type and so without the code under test."""
    handles = (op for op in graph.get_operations() if op.type == "VarHandleOp")
    return {op.name: graph.get_tensor_by_name(f"{op.name}/Read/ReadVariableOp:0") for op in handles}


def every_replica(session, scope=""):
    reads = replica_reads(session.graph)
    return session.run({name: read for name, read in reads.items() if name.startswith(scope)})
