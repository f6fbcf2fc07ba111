import os
import shutil
import subprocess
import sys

import pytest

from tests.installing.checkout import copy_checkout
from tests.support.places import ROOT
from tests.support.stock import floats, save


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(tmp_path, kind):
    source, site = copy_checkout(tmp_path / "source"), tmp_path / "site"

    def pip(command, *arguments):
        offline = ["--no-deps", "--no-build-isolation", "--no-index"]
        subprocess.run(
            [sys.executable, "-m", "pip", command, "-q", *offline, *arguments], check=True
        )

    if kind == "wheel":
        pip("wheel", "-w", str(tmp_path), str(source))
    else:
        commit = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm t"
        subprocess.run(commit, shell=True, cwd=source, check=True)
    pip("install", "--target", str(site), str(next(tmp_path.glob("*.whl"), f"git+file://{source}")))
    shutil.rmtree(source)

    def output(*command):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert output(sys.executable, "-c", "import tf1_restore as t; print(t.__file__)").startswith(
        str(site)
    )
    assert output(
        str(site / "bin/tf1-restore"), "ls", save(tmp_path / "m", floats(w=(2,)))
    ).startswith("w\t[2]")
    assert {p.name for p in (ROOT / "tf1_restore").rglob("*.py")} == {
        p.name for p in (site / "tf1_restore").rglob("*.py")
    }
