"""Usage: python -m tests.mutating [MUTANTS [SEED [PATH...]]]. Prints the mutants that survive.

A mutant lives in the memory of a forked process, so no file changes and TensorFlow loads once.
"""

import importlib.machinery
import importlib.util
import multiprocessing
import os
import resource
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.mutating.mutants import sample

CPU_SECONDS = 90
PLANNING = ["tests/planning", "-k", "not corpus and not ten_thousand and not real_optimizers"]
CHANGED_MODELS = ["tests/session/test_changed_models.py"]
RESTORING = [
    f"tests/session/test_{name}.py"
    for name in ("copy", "restore", "changed_models", "state_around_a_restore")
]
# The quick tests of each file: the first entry that is the file or a folder above it.
TESTS = {
    "planning/roles/by_ops.py": ["tests/planning/test_real_optimizers.py"],
    "planning": PLANNING,
    "operations/streaming/casting.py": ["tests/operations/test_casting.py"],
    "operations/streaming/converting.py": CHANGED_MODELS,
    "operations/streaming/writing.py": ["tests/operations/test_rewriting.py"],
    "session/restore/transfer.py": RESTORING,
    "session/variables/assigning.py": RESTORING,
}


def files_under(path):
    return sorted(path.rglob("*.py")) if path.is_dir() else [path]


def tests_of(path):
    places = (path, *path.parents)
    return next(tests for home, tests in TESTS.items() if Path("tf1_restore", home) in places)


def run_tests(path, source):
    module = ".".join(path.with_suffix("").parts)

    class Loader(importlib.machinery.SourceFileLoader):
        def get_code(self, name):
            return compile(source, self.path, "exec")

    spec = importlib.util.spec_from_file_location(module, path, loader=Loader(module, str(path)))
    finder = SimpleNamespace(find_spec=lambda name, *_: spec if name == module else None)
    sys.meta_path.insert(0, finder)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.exit(pytest.main(["-x", "--tb=no", "-p", "no:cacheprovider", *tests_of(path)]))


def passes(path, source):
    process = multiprocessing.get_context("fork").Process(target=run_tests, args=(path, source))
    process.start()
    process.join()
    return process.exitcode == 0


def main(count="100", seed="0", *chosen):
    importlib.import_module("tensorflow.compat.v1")
    homes = [Path(path) for path in chosen] or [Path("tf1_restore", home) for home in TESTS]
    mutants = sample(sorted({f for home in homes for f in files_under(home)}), int(count), seed)
    for tests, path in {tuple(tests_of(each.path)): each.path for each in mutants}.items():
        if not passes(path, path.read_text(encoding="utf-8")):
            sys.exit(f"These tests fail with no mutant: {' '.join(tests)}")
    killed = 0
    for mutant in mutants:
        source = mutant.source()
        survived = passes(mutant.path, source)
        killed += not survived
        place, line = f"{mutant.path}:{mutant.line}", source.splitlines()[mutant.line - 1].strip()
        print(f"SURVIVED {place}: {line}" if survived else f"killed   {place}", flush=True)
    print(f"{killed} of {len(mutants)} mutants were killed.")


if __name__ == "__main__":
    main(*sys.argv[1:])
