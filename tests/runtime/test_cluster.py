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


@pytest.mark.parametrize("way", ["servers", "feed", "init_fn"])
def test_a_worker_never_sees_unrestored_weights(tmp_path, way):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*ISOLATED, "true"]):
        unavailable("network namespaces")
    embedding = np.full((ROWS, WIDTH), 7, "float32")
    embedding[ROWS // 2 :] = 8
    save(tmp_path / "m", {"embedding": embedding}, slices={"embedding": (0, [ROWS // 2])})
    command = [*ISOLATED, sys.executable, "-m", "tests.support.cluster", str(tmp_path), way]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    next(tmp_path.glob("m.data*")).unlink()
    assert done.returncode == 0, done.stderr[-3000:]
    chief, worker = (
        json.loads((tmp_path / f"{job}.json").read_text()) for job in ("chief", "worker")
    )
    assert chief["seen"] == [7, 8]
    # The stock way, an init_fn after init_op, is the control: there the worker starts too early.
    assert (worker["seen"] == [7, 8]) == (way != "init_fn")
    assert chief["growth"] > 290 if way == "feed" else chief["growth"] < 100
