"""Usage: python -m tests.fuzzing [SECONDS_FOR_EACH [TARGET...]]. Findings go to .fuzz/."""

import logging
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tf1_restore"]):
    import tf1_restore
    from tests.fuzzing.targets import Targets

    for public in ("diff", "rename", "describe_graph", "plan_restore", "list_tensors"):
        getattr(tf1_restore, public)
    for module in (
        "checkpoint.bundle_data",
        "formats.npz",
        "formats.safetensors",
        "formats.frozen_graph",
    ):
        __import__(f"tf1_restore.storage.{module}")

HOME = Path(".fuzz")
SEED_FILES = HOME / "seed_files"


def fuzz_one(targets, name, seconds):
    inputs = HOME / name
    inputs.mkdir(exist_ok=True)
    for number, seed in enumerate(targets.seeds()[name]):
        (inputs / f"seed-{number}").write_bytes(seed)
    limits = ["-timeout=5", "-rss_limit_mb=1024", "-malloc_limit_mb=256", "-verbosity=0"]
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={HOME}/{name}-", *limits]
    atheris.Setup(
        ["fuzz", str(inputs), "-print_final_stats=1", *flags], lambda data: targets.run(name, data)
    )
    atheris.Fuzz()


def main(seconds="60", *names):
    if not SEED_FILES.exists():
        SEED_FILES.mkdir(parents=True)
        code = f"from tests.fuzzing import targets; targets.write_seed_files('{SEED_FILES}')"
        subprocess.run([sys.executable, "-c", code], check=True)
    logging.disable()
    warnings.simplefilter("ignore")
    # atheris ends its process without cleaning up, so the scratch folder lies under .fuzz/.
    targets = Targets(SEED_FILES, tempfile.mkdtemp(prefix="scratch-", dir=HOME))
    if len(names) == 1:
        fuzz_one(targets, names[0], seconds)
    command = [sys.executable, "-m", "tests.fuzzing", seconds]
    failed = [name for name in names or targets.seeds() if subprocess.call([*command, name])]
    sys.exit(f"Findings in: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
