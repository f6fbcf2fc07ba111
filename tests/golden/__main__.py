"""Usage: python -m tests.golden. Writes the golden files with the released code, taken from git."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile

from tests.support.places import GOLDEN, RECORD, ROOT

START = """
import os, tf1_restore
assert os.path.samefile(tf1_restore.__path__[0], "tf1_restore"), "this is not the released code"
from tests.golden.contents import write_all, write_record
from tests.support.places import RECORD
"""


def write_with_its_release(folder, call):
    archive = subprocess.check_output(["git", "archive", folder.name, "tf1_restore"], cwd=ROOT)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with tempfile.TemporaryDirectory() as release, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(release)
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([release, str(ROOT)])}
        command = [sys.executable, "-c", START + call]
        subprocess.run(command, cwd=release, env=environment, check=True)


if __name__ == "__main__":
    write_with_its_release(GOLDEN, "write_all()")
    write_with_its_release(RECORD.parent, "write_record(RECORD)")
