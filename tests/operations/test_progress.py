import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import floats, save

VALUES = {**floats(a=(3,), b=(5, 2), left_out=(100,)), "step": np.int64(1)}
TAKEN = {"exclude": "left_out"}
JOBS = {
    "check": lambda path, **rest: tr.check(path, **TAKEN, **rest),
    "diff": lambda path, **rest: tr.diff(path, path, **TAKEN, **rest),
    "export": lambda path, **rest: tr.export(path, f"{path}.npz", **TAKEN, **rest),
    "rewrite": lambda path, **rest: tr.rewrite(path, f"{path}_2", **TAKEN, **rest),
    "cast": lambda path, **rest: tr.rewrite(path, f"{path}_2", dtype="float16", **TAKEN, **rest),
    "rename": lambda path, **rest: tr.rename(path, f"{path}_2", "b", "c", **TAKEN, **rest),
    "average": lambda path, **rest: tr.average([path, path], f"{path}_2", **rest),
}


@pytest.mark.parametrize("job", JOBS)
def test_progress_counts_each_tensors_bytes_up_to_the_total(tmp_path, job):
    calls = []
    JOBS[job](save(tmp_path / "m", VALUES), progress=lambda *call: calls.append(call))
    sizes = [each.nbytes for name, each in VALUES.items() if name != "left_out" or job == "average"]
    done, totals = zip(*sorted(calls))
    assert set(totals) == {sum(sizes)} and sorted(np.diff([0, *done])) == sorted(sizes)
