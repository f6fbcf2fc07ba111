"""Stock TensorFlow as the oracle: it writes what we read, and reads what we write."""

import numpy as np
import tensorflow.compat.v1 as tf

TF1 = tf.__version__.startswith("1.")

V1_DTYPES = (
    "float32 float64 int32 uint8 int16 int8 int64 string bool complex64 complex128 float16 uint16 "
    "qint8 quint8 qint32"
).split()
DTYPES = [*V1_DTYPES, "bfloat16", "qint16", "quint16", "uint32", "uint64"]
DTYPES += [] if TF1 else ["float8_e5m2", "float8_e4m3fn"]

# Where the processor turns oneDNN on, fusing ops fails: 2.15 crashes on a hand-written layer norm,
# and 2.21 on batch norm before tanh. This reaches only the sessions that are given no config.
if not TF1:
    tf.config.optimizer.set_experimental_options({"remapping": False})


def random_array(random, dtype, shape):
    if dtype == "string":
        strings = np.empty(int(np.prod(shape)), object)
        strings[:] = [random.bytes(random.choice([0, 1, 5, 200])) for _ in strings]
        return strings.reshape(shape)
    numpy_dtype = np.dtype(tf.as_dtype(dtype).as_numpy_dtype)
    if dtype == "bool":
        return np.asarray(random.rand(*shape) < 0.5)
    if "int" in dtype:
        data = random.bytes(int(np.prod(shape)) * numpy_dtype.itemsize)
        return np.frombuffer(data, numpy_dtype).reshape(shape).copy()
    values = np.asarray(
        random.randn(*shape) + (1j * random.randn(*shape) if "complex" in dtype else 0)
    )
    return values.astype(np.float32 if dtype == "bfloat16" else values.dtype).astype(numpy_dtype)


def bits(array):
    """Equal only for arrays of one dtype, shape and content."""
    array = np.asarray(array, dtype=object if isinstance(array, bytes) else None)
    # TensorFlow takes a quantized type as a record of one integer, and gives back the integer.
    dtype = array.dtype[0] if array.dtype.names else array.dtype
    return dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()


def _dtype(array):
    return tf.string if array.dtype == object else tf.as_dtype(array.dtype)


def save(prefix, values, v1=False, slices=None):
    """Writes with TensorFlow's save op. `slices` maps a name to (axis, cut points)."""
    rows = []
    for name, value in values.items():
        array = np.asarray(value)
        if name not in (slices or {}):
            rows.append((name, "", array))
            continue
        axis, cuts = slices[name]
        for start, end in zip([0, *cuts], [*cuts, array.shape[axis]]):
            extents = [f"0,{size}" for size in array.shape]
            extents[axis] = f"{start},{end - start}"
            spec = " ".join([*map(str, array.shape), ":".join(extents)])
            rows.append((name, spec, array.take(range(start, end), axis)))
    names, specs, arrays = map(list, zip(*rows))
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = [tf.placeholder(_dtype(array)) for array in arrays]
        if v1:
            op = tf.raw_ops.SaveSlices(
                filename=str(prefix), tensor_names=names, shapes_and_slices=specs, data=inputs
            )
        else:
            op = tf.raw_ops.SaveV2(
                prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=inputs
            )
        session.run(op, {tensor.name: array for tensor, array in zip(inputs, arrays)})
    return str(prefix)


def load(prefix):
    """Reads with TensorFlow's restore op, which returns more dtypes than its Python reader."""
    dtypes = tf.train.NewCheckpointReader(str(prefix)).get_variable_to_dtype_map()
    names = sorted(dtypes)
    with tf.Graph().as_default(), tf.Session() as session:
        tensors = tf.raw_ops.RestoreV2(
            prefix=str(prefix),
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            dtypes=[dtypes[name] for name in names],
        )
        return dict(zip(names, session.run(list(tensors))))


def save_graph(session, prefix, **arguments):
    """Initializes the default graph, saves it with a Saver, and gives its values."""
    session.run(tf.global_variables_initializer())
    tf.train.Saver(**arguments).save(session, str(prefix))
    return load(prefix)


def live(session):
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    return dict(zip((v.op.name for v in variables), session.run(variables)))


def assert_same(actual, expected):
    assert sorted(actual) == sorted(expected)
    assert [name for name in expected if bits(actual[name]) != bits(expected[name])] == []


def floats(seed=0, **shapes):
    """Random float32 arrays by name, where `__` in a keyword stands for `/`."""
    random = np.random.RandomState(seed)
    return {
        name.replace("__", "/"): random_array(random, "float32", shape)
        for name, shape in shapes.items()
    }


def declare(values, **arguments):
    """A variable for each array, of its name, shape and dtype."""
    return [
        tf.get_variable(name, value.shape, value.dtype, **arguments)
        for name, value in values.items()
    ]
