import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.support.cluster import REFUSALS, WIDTH, rows_for
from tests.support.places import ROOT, unavailable
from tests.support.stock import TF1, save
from tests.support.strategies import BACKBONE, STORED
from tests.support.workers import CLUSTERS, trainers

ISOLATED = ["unshare", "--map-root-user", "--net"]


def save_embedding(directory, value, way):
    rows = rows_for(way)
    embedding = np.full((rows, WIDTH), value, "float32")
    embedding[rows // 2 :] += 1
    save(directory / "m", {"embedding": embedding}, slices={"embedding": (0, [rows // 2])})


def run_isolated(module, *arguments):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*ISOLATED, "true"]):
        unavailable("network namespaces")
    command = [*ISOLATED, sys.executable, "-m", f"tests.support.{module}", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]


def run_cluster(directory, way):
    save_embedding(directory, 7, way)
    try:
        run_isolated("cluster", directory, way)
    finally:
        for path in list(directory.rglob("m.data*")):
            path.unlink()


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


@pytest.mark.parametrize(
    "way", ["servers", *(pytest.param(way, marks=pytest.mark.slow) for way in ("feed", "init_fn"))]
)
def test_a_worker_never_sees_unrestored_weights(tmp_path, way):
    run_cluster(tmp_path, way)
    chief, worker = (
        json.loads((tmp_path / f"{job}.json").read_text()) for job in ("chief", "worker")
    )
    assert chief["seen"] == [7, 8]
    # The stock way, an init_fn after init_op, is the control: there the worker starts too early.
    assert (worker["seen"] == [7, 8]) == (way != "init_fn")
    assert chief["growth"] > 290 if way == "feed" else chief["growth"] < 100


@pytest.mark.parametrize("kind", CLUSTERS)
def test_under_a_strategy_each_process_has_what_a_saver_gives_it(tmp_path, kind):
    save(tmp_path / "m", STORED)
    run_isolated("workers", kind, tmp_path)
    first, second = (json.loads((tmp_path / f"{n}.json").read_text()) for n in trainers(kind))
    assert first["ours"] == second["ours"]  # the fresh head too
    assert first["ours"]["net/w"] == STORED["net/w"].tolist()
    for report in (first, second):
        if TF1 and kind == "multi_worker":  # its Saver gives each worker the whole of a sum
            report["stock"]["net/seen"] = (STORED["net/seen"] / 2).tolist()
        assert {n: report["ours"][n] for n in BACKBONE} == {n: report["stock"][n] for n in BACKBONE}
        assert report["trained"]["logits/w"] != report["ours"]["logits/w"]
