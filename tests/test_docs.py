"""Runs every Python block and every `tf1-restore` line of the manual."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.places import ROOT
from tests.support.shapes import resnet_50
from tests.support.stock import declare, tf
from tf1_restore.cli.main import main

PAGES = {
    path.name: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
PREAMBLE = """
import tensorflow.compat.v1 as tf, tf1_restore as tr
from tests.test_docs import build_model
default_graph = tf.Graph().as_default()
default_graph.__enter__()
"""


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def build_model(classes=10):
    x = tf.placeholder_with_default(tf.ones([2, 4]), [None, 4], name="images")
    training = tf.placeholder_with_default(True, [], name="is_training")
    x = tf.cond(training, lambda: tf.nn.dropout(x, rate=0.5), lambda: x)
    for scope, width in (("conv1", 4), ("block1", 4), ("logits", classes)):
        x = tf.matmul(x, tf.get_variable(f"resnet_v1_50/{scope}/weights", [4, width]))
        x += tf.get_variable(f"resnet_v1_50/{scope}/biases", [width])
    tf.train.get_or_create_global_step()
    return tf.reduce_mean(tf.square(tf.identity(x, name="logits")))


@pytest.fixture
def workplace(tmp_path, monkeypatch, session):
    build_model()
    session.run(tf.global_variables_initializer())
    saver = tf.train.Saver(save_relative_paths=True)
    for step in (1, 2, 3):
        saver.save(session, str(tmp_path / "run/model.ckpt"), step)
    shutil.copytree(tmp_path / "run", tmp_path / "pretrained")
    monkeypatch.chdir(tmp_path)


EXAMPLES = {
    f"{page}-{n}": code
    for page, text in PAGES.items()
    for n, code in enumerate(blocks(text, "python"))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_python_example_runs(workplace, name):
    code = EXAMPLES[name]
    if "tf.estimator" in code and tf.__version__ >= "2.16":
        pytest.skip("Estimator ends at TensorFlow 2.15")
    command = [
        sys.executable,
        "-c",
        PREAMBLE + code,
        "--restore_from=pretrained/",
        "--exclude=logits",
    ]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_the_commands_run(workplace):
    text = "".join(block for page in PAGES.values() for block in blocks(page, "sh"))
    lines = re.findall(r"^tf1-restore (.*)", text.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 10
    assert [line for line in lines if main(shlex.split(line, comments=True)) != 0] == []


def test_the_readmes_plan_is_what_is_printed(graph):
    import numpy as np

    import tf1_restore as tr

    def zeros(shapes):
        return {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items()}

    declare(zeros(resnet_50(5)))
    tf.train.create_global_step()
    plan = tr.Restorer(zeros(resnet_50()), include="resnet", exclude="logits").plan
    assert str(plan).replace(
        "a dict of arrays", "/data/pretrained/resnet_v1_50.ckpt"
    ) + "\n" in blocks(PAGES["README.md"], "text")


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([\w./]+)(?:#([\w-]+))?\)", text):
            found = ((ROOT if page == "README.md" else ROOT / "docs") / target).read_text()
            headings = [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", found, re.M)
            ]
            assert not anchor or anchor in headings, (page, target, anchor)
