"""Each measurement is a new process, and gives seconds and peak megabytes."""

import glob
import json
import os
import subprocess
import sys
import time

from benchmarks.models import byte_size

_ENVIRONMENT = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
_ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
_ENVIRONMENT.pop("PYTHONUNBUFFERED", None)
_MAX_WARMED_BYTES = 8 << 30


def _run(command, status=0):
    done = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, text=True)
    if done.returncode != status:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done


def inside(job, way, model, prefix, python=sys.executable):
    """Times the work alone: not imports, and not building the model."""
    command = [python, "-m", "benchmarks.jobs", job, way, model, prefix]
    return lambda: json.loads(_run(command).stdout.splitlines()[-1])


def whole(*command, warm=None, status=0):
    """Times a whole process."""

    def measure():
        if warm:
            warm_memory(warm)
        start = time.perf_counter()
        done = _run(["/usr/bin/time", "-f", "%M", *command], status)
        return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6

    return measure


def warm_memory(model):
    """A virtual machine takes free memory back, and touching it again costs more than any job.

    So each way, ours and stock alike, starts just after another process has touched and freed it.
    """
    size = min(3 * byte_size(model), _MAX_WARMED_BYTES)
    subprocess.run([sys.executable, "-c", f"b'x' * {size}"], check=True)


def clean_start(prefix, from_disk):
    """Removes earlier outputs, and puts the data files in or out of the page cache."""
    for path in glob.glob(glob.escape(prefix) + "-out*"):
        os.remove(path)
    os.sync()
    buffer = bytearray(1 << 20)
    for path in glob.glob(glob.escape(prefix) + "*.data-*"):
        with open(path, "rb", buffering=0) as file:
            if from_disk:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while not from_disk and file.readinto(buffer):
                pass
