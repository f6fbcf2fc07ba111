"""The manual's pages, and a quick way to run its examples as programs."""

import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

import tf1_restore as tr
from tests.support.stock import tf

ROOT = Path(__file__).resolve().parents[2]  # places.py has it too, but imports pytest
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}

# Examples define flags and switch eager mode off, so each needs a process of its own. These are
# forked from one that has imported TensorFlow, but has started none of its threads.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tensorflow.compat.v1"])


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def quotes(quotation, output):
    """Whether the output holds the quotation, in which `...` stands for anything."""
    pattern = ".*?".join(re.escape(piece.strip()) for piece in quotation.split("..."))
    return re.search(pattern, output.replace(os.getcwd(), "/data"), re.DOTALL) is not None


def build_model(classes=10):
    x = tf.placeholder_with_default(tf.ones([2, 4]), [None, 4], name="images")
    training = tf.placeholder_with_default(True, [], name="is_training")
    x = tf.cond(training, lambda: tf.nn.dropout(x, rate=0.5), lambda: x)
    for scope, width in (("conv1", 4), ("block1", 4), ("logits", classes)):
        x = tf.matmul(x, tf.get_variable(f"resnet_v1_50/{scope}/weights", [4, width]))
        x += tf.get_variable(f"resnet_v1_50/{scope}/biases", [width])
    tf.train.get_or_create_global_step()
    return tf.reduce_mean(tf.square(tf.identity(x, name="logits")))


def as_snippet(code):
    """Runs code with what the manual assumes: `tf`, `tr`, `build_model` and graph mode."""
    with tf.Graph().as_default():
        exec(code, {"__name__": "__main__", "tf": tf, "tr": tr, "build_model": build_model})


def as_script(code):
    exec(code, {"__name__": "__main__"})


def run(way, code, argv):
    """The exit status of the code in a new process, and all that it printed."""
    with tempfile.NamedTemporaryFile("r") as output:
        process = _FORKS.Process(target=_child, args=(way, code, argv, output.name))
        process.start()
        process.join()
        return process.exitcode, output.read()


def _child(way, code, argv, output_path):
    with open(output_path, "a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.argv = argv
    try:
        way(code)
    except SystemExit as stop:
        sys.exit(stop.code or 0)  # on Python 3.7, multiprocessing takes None for a failure
