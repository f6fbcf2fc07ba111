import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.support.cluster import ROWS, WIDTH
from tests.support.places import ROOT, unavailable
from tests.support.stock import save

ISOLATED = ["unshare", "--map-root-user", "--net"]


def save_embedding(directory, value):
    embedding = np.full((ROWS, WIDTH), value, "float32")
    embedding[ROWS // 2 :] += 1
    directory.mkdir(exist_ok=True)
    save(directory / "m", {"embedding": embedding}, slices={"embedding": (0, [ROWS // 2])})


def run_cluster(directory, way):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*ISOLATED, "true"]):
        unavailable("network namespaces")
    save_embedding(directory, 7)
    command = [*ISOLATED, sys.executable, "-m", "tests.support.cluster", str(directory), way]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    for path in list(directory.rglob("m.data*")):
        path.unlink()
    assert done.returncode == 0, done.stderr[-3000:]


def test_servers_that_read_another_checkpoint_assign_nothing(tmp_path):
    save_embedding(tmp_path / "servers", 1)
    run_cluster(tmp_path, "other_files")
    chief = json.loads((tmp_path / "chief.json").read_text())
    assert "has another .index" in chief["error"] and "feed=True" in chief["error"]
    assert chief["uninitialized"] == 3


@pytest.mark.parametrize("way", ["servers", "feed", "init_fn"])
def test_a_worker_never_sees_unrestored_weights(tmp_path, way):
    run_cluster(tmp_path, way)
    chief, worker = (
        json.loads((tmp_path / f"{job}.json").read_text()) for job in ("chief", "worker")
    )
    assert chief["seen"] == [7, 8]
    # The stock way, an init_fn after init_op, is the control: there the worker starts too early.
    assert (worker["seen"] == [7, 8]) == (way != "init_fn")
    assert chief["growth"] > 290 if way == "feed" else chief["growth"] < 100
