import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Each is named after the commit whose code wrote it.
GOLDEN = ROOT / "tests" / "golden" / "7d51a00"
RECORD = ROOT / "tests" / "golden" / "cc13811" / "restore.json"
CORPUS = Path(os.environ.get("TF1_RESTORE_CORPUS") or ROOT.parent / "shared" / "corpus")
_EXPECTED = CORPUS / "expected.json"
EXPECTED = json.loads(_EXPECTED.read_text()) if _EXPECTED.exists() else {}


def unavailable(what):
    """Skips the test; in CI, where everything must run, fails it."""
    if os.environ.get("TF1_RESTORE_REQUIRE_ALL"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


def snapshot(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def corpus(folder):
    if not EXPECTED:
        unavailable("the corpus of real checkpoints")
    return CORPUS / folder


def corpus_folders(condition=lambda folder, expected: True):
    return [name for name, expected in EXPECTED.items() if condition(name, expected)] or ["absent"]
