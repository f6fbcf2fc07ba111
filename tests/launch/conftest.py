import json
import multiprocessing
import os
import sys
import textwrap
from typing import NamedTuple

import numpy as np
import pytest

from tests.launch import model
from tests.support.places import ROOT
from tests.support.stock import tf
from tf1_restore.cli.main import main

_PRELUDE = """\
import os, sys
import numpy as np
import tensorflow.compat.v1 as tf
from tests.launch.model import *
tf.disable_eager_execution()
"""


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def _in_a_child(directory, words):
    os.chdir(directory)
    sys.path.append(str(ROOT))
    for number, name in ((1, "out.txt"), (2, "err.txt")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    sys.exit(main(words))


@pytest.fixture(scope="session")
def forks():
    """Each command needs a process of its own. These start with TensorFlow imported."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "tf_slim", "tests.support.models"])
    return context


@pytest.fixture
def launch(forks, tmp_path):
    """Writes `train.py`, and runs a command on it in `tmp_path`, where `old/` is a checkpoint."""

    def run(command, *codes, arguments=()):
        (tmp_path / "train.py").write_text(_PRELUDE + "".join(map(textwrap.dedent, codes)))
        words = [*command.split(), "train.py", *arguments]
        child = forks.Process(target=_in_a_child, args=(tmp_path, words))
        child.start()
        child.join(120)
        child.kill()
        return Ended(child.exitcode, *((tmp_path / n).read_text() for n in ("out.txt", "err.txt")))

    return run


@pytest.fixture(autouse=True)
def old(tmp_path):
    """The values in `old/`, which has ten classes, an optimizer, averages and the step 500."""
    return model.save_old(tmp_path / "old")


@pytest.fixture
def saved(tmp_path):
    """Reads a checkpoint under `tmp_path` with stock TensorFlow."""

    def read(path):
        reader = tf.train.load_checkpoint(str(tmp_path / path))
        return {
            key: np.asarray(reader.get_tensor(key)) for key in reader.get_variable_to_shape_map()
        }

    return read
