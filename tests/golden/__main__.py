"""Usage: python -m tests.golden. Writes the golden files with the released code, taken from git."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile

from tests.support.places import GOLDEN, RELEASE, ROOT

WRITE = """
import os, tf1_restore
assert os.path.samefile(tf1_restore.__path__[0], "tf1_restore"), "this is not the released code"
from tests.golden.contents import write_all
write_all()
"""

if __name__ == "__main__":
    archive = subprocess.check_output(["git", "archive", RELEASE, "tf1_restore"], cwd=ROOT)
    shutil.rmtree(GOLDEN, ignore_errors=True)
    GOLDEN.mkdir()
    with tempfile.TemporaryDirectory() as release, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(release)
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([release, str(ROOT)])}
        subprocess.run([sys.executable, "-c", WRITE], cwd=release, env=environment, check=True)
