"""The cause is found inside each of the frames that TensorFlow puts around it."""

import pytest

from tests.support.stock import tf
from tf1_restore.session.compat.tensorflow_v1 import gist

CAUSE = "assertion failed: [the cause]"
AT_NODE = f"{CAUSE}\n\t [[{{{{node Assert}}}}]]"
SERVER = "From /job:ps/replica:0/task:1:"
RULE = "=" * 21
STACK = (
    "Graph execution error:\n\n"
    "Detected at node 'Assert' defined at (most recent call last):\n"
    '    File "train.py", line 18, in <module>\n'
    "      check = tf.Assert(fits, data)\n"
    "Node: 'Assert'\n"
)
TWO_ROOTS = (
    "2 root error(s) found.\n  (0) {0}: {1}\n  (1) {0}: {1}\n"
    "0 successful operations.\n0 derived errors ignored."
)


# Which frame comes depends on a race between devices, so no single run can show them all.
@pytest.mark.parametrize("stack", ["", STACK], ids=["bare", "stack"])
@pytest.mark.parametrize("code", ["Invalid argument", "INVALID_ARGUMENT"])
@pytest.mark.parametrize(
    "frame",
    [
        "{1}",
        f"{SERVER}\n{{1}}",
        TWO_ROOTS,
        f"\n{RULE}\n{{0}}: {SERVER}\n{{1}}\n{{0}}: {SERVER}\n{{1}}\n{RULE}\n",
        f"\n{RULE}\n{{0}}: {SERVER}\n{TWO_ROOTS}\n{RULE}\n",
    ],
    ids=["one device", "one server", "two devices", "two servers", "two devices of a server"],
)
def test_the_cause_is_found_in_every_frame(stack, code, frame):
    message = stack + frame.format(code, AT_NODE)
    assert gist(tf.errors.InvalidArgumentError(None, None, message)) == CAUSE


def test_a_python_exceptions_class_is_part_of_the_cause(session):
    def fail():
        raise ValueError("no such row")

    with pytest.raises(tf.errors.OpError) as caught:
        session.run(tf.py_func(fail, [], tf.float32))
    assert gist(caught.value) == "ValueError: no such row"


def test_an_error_that_is_all_frame_is_still_named():
    assert gist(tf.errors.CancelledError(None, None, STACK)) == "CancelledError"
