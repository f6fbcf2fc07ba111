"""Usage: python -m tests.surface.released_suite [ARGUMENTS OF PYTEST]"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.places import CORPUS, RELEASE, ROOT

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as release:
        archive = os.path.join(release, "release.tar")
        subprocess.run(["git", "archive", "-o", archive, RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, release)
        shutil.rmtree(Path(release, "tf1_restore"))
        Path(release, "tf1_restore").symlink_to(ROOT / "tf1_restore")
        shutil.copy(Path(__file__).with_name("public_only.py"), release)
        command = [sys.executable, "-m", "pytest", "-p", "public_only", *sys.argv[1:]]
        environment = {**os.environ, "TF1_RESTORE_CORPUS": str(CORPUS)}
        sys.exit(subprocess.call(command, cwd=release, env=environment))
