import json
from typing import NamedTuple

import numpy as np
import pytest

from tests.support.stock import floats, save
from tf1_restore.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [line.split("\t") for line in self.out.splitlines()]

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture
def values():
    weights = floats(net__layer_10__w=(2, 3), net__layer_2__w=(2, 3), net__layer_2__w__Adam=(2, 3))
    return {**weights, "net/logits/b": np.float32([0, 1, 2, 5]), "global_step": np.int64(7)}


@pytest.fixture
def ckpt(tmp_path, values):
    return save(tmp_path / "m", values)
