import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.support.cluster import REFUSALS, WIDTH, rows_for
from tests.support.places import ROOT, unavailable
from tests.support.stock import save

ISOLATED = ["unshare", "--map-root-user", "--net"]


def save_embedding(directory, value, way):
    rows = rows_for(way)
    embedding = np.full((rows, WIDTH), value, "float32")
    embedding[rows // 2 :] += 1
    save(directory / "m", {"embedding": embedding}, slices={"embedding": (0, [rows // 2])})


def run_cluster(directory, way):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*ISOLATED, "true"]):
        unavailable("network namespaces")
    save_embedding(directory, 7, way)
    command = [*ISOLATED, sys.executable, "-m", "tests.support.cluster", str(directory), way]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    for path in list(directory.rglob("m.data*")):
        path.unlink()
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize(
    ("servers_see", "cause"),
    [("another checkpoint", "has another .index"), ("nothing", "matching files")],
)
def test_servers_that_cannot_read_the_chiefs_checkpoint_assign_nothing(
    tmp_path, servers_see, cause
):
    (tmp_path / "servers").mkdir()
    if servers_see == "another checkpoint":
        save_embedding(tmp_path / "servers", 1, "refused")
    run_cluster(tmp_path, "refused")
    chief = json.loads((tmp_path / "chief.json").read_text())
    assert len(chief["errors"]) == REFUSALS
    assert {
        text for text in chief["errors"] if not (cause in text and "feed=True" in text)
    } == set()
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
