"""Recognises files that are often found where a checkpoint should be, and says what they are."""

from __future__ import annotations

import re
from typing import Iterable

from tf1_restore.core.errors import CheckpointError, NoCheckpointError
from tf1_restore.storage.fs.files import File

_TEXT_SUFFIXES = (".json", ".txt", ".config", ".yaml", ".yml")
# By how each begins.
_NOT_THE_DATA = {
    rb"\s*version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull` there",
    rb"(?i)\s*<(!doctype )?html": "a web page, not the data. Download the raw file again",
}
_FOREIGN_FORMATS = {
    rb"\x78[\x01\x5e\x9c\xda]": "a zlib stream, such as joblib writes",
    rb"\x5d\0\0": "an LZMA stream, such as joblib writes",
    rb"GGUF": "a GGUF file",
    rb".{4}TFL3": "a TensorFlow Lite model",
    rb"MATLAB \d": "a MATLAB file",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!": "a RAR archive",
    rb"\x28\xb5\x2f\xfd": "a Zstandard stream",
    rb"\x04\x22\x4d\x18": "an LZ4 stream",
}


def foreign(path: str, kind: str) -> CheckpointError:
    """Makes the error for a sound file in a format that has no reader here."""
    return CheckpointError(
        f"{path} is {kind}, which tf1_restore does not read. Open it with the program that wrote "
        "it, and save a dict of its arrays with numpy.savez."
    )


def reject_impostor(file: File, may_be_text: bool = False) -> None:
    """Raises a clearer error if the file is a Git LFS pointer, a web page, text or a known format.

    Call it only once the file has failed to parse, because real data could begin with any bytes.
    """
    head = file.head()
    for signature, explanation in _NOT_THE_DATA.items():
        if re.match(signature, head):
            raise CheckpointError(f"{file.path} is {explanation}.") from None
    for signature, kind in _FOREIGN_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise foreign(file.path, kind) from None
    if file.path.lower().endswith(_TEXT_SUFFIXES) and not may_be_text:
        raise NoCheckpointError(
            f"{file.path} is a text file, not a checkpoint. Give the checkpoint's directory."
        ) from None


def reject_exported_program(path: str, members: Iterable[str]) -> None:
    """Raises for a `.pt2`. Its sample inputs are a PyTorch file, and would pass for the weights."""
    own = re.compile(r"([^/]+/)?(archive_format|serialized_exported_program\.json)")
    if any(map(own.fullmatch, members)):
        raise foreign(path, "a program from torch.export (.pt2)")
