"""The smallest model, and what stock TensorFlow makes of a converted one."""

from typing import NamedTuple

import numpy as np

from tests.support.stock import tf

X = np.float32([[1, 2], [3, 5]])


def dense(x=None):
    x = tf.placeholder(tf.float32, [None, 2], name="x") if x is None else x
    bias = tf.get_variable("b", [2], partitioner=tf.fixed_size_partitioner(2))
    return tf.matmul(x, tf.get_variable("w", [2, 2])) + bias


class Converted(NamedTuple):
    path: object
    result: object

    def run(self, outputs="y:0", feeds=None):
        with tf.Graph().as_default() as graph, tf.Session() as session:
            if self.path.is_dir():
                tf.saved_model.loader.load(session, ["serve"], str(self.path))
            else:
                tf.import_graph_def(tf.GraphDef.FromString(self.path.read_bytes()), name="")
                session.run([op for op in graph.get_operations() if op.name == "init_all_tables"])
            return session.run(outputs, {"x:0": X} if feeds is None else feeds)
