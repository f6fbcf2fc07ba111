"""Recognises files that are often found where a checkpoint should be."""

from __future__ import annotations

from tf1_restore.core.errors import CheckpointError, NoCheckpointError
from tf1_restore.storage.fs.files import File

_TEXT_SUFFIXES = (".json", ".txt", ".config", ".yaml", ".yml")
_SIGNATURES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the data. Run `git lfs pull` there.",
    b"<!doctype html": "is a web page, not the data. Download the raw file again.",
    b"<html": "is a web page, not the data. Download the raw file again.",
}


def reject_impostor(file: File, may_be_text: bool = False) -> None:
    """Raises a clearer error if the file is a Git LFS pointer, a web page or plain text.

    Call it only once the file has failed to parse, because real data could begin with any bytes.
    """
    head = file.head()
    for signature, explanation in _SIGNATURES.items():
        if head.startswith(signature) or head.lstrip().lower().startswith(signature):
            raise CheckpointError(f"{file.path} {explanation}") from None
    if file.path.lower().endswith(_TEXT_SUFFIXES) and not may_be_text:
        raise NoCheckpointError(
            f"{file.path} is a text file, not a checkpoint. Give the checkpoint's directory."
        ) from None
