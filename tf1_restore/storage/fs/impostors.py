"""Recognises files that are often found where a checkpoint should be."""

from __future__ import annotations

from tf1_restore.core.errors import CheckpointError, NoCheckpointError
from tf1_restore.storage.fs.files import File

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip", ".tar.bz2", ".tar.xz")

_TEXT_SUFFIXES = (".json", ".txt", ".config", ".yaml", ".yml")
_PACKED = "is a packed archive. Unpack it ({}) and give the directory."
_ARCHIVES = {
    b"\x1f\x8b\x08": _PACKED.format("tar -xzf"),
    b"\xfd7zXZ": _PACKED.format("tar -xJf"),
    b"BZh9": _PACKED.format("tar -xjf"),
    b"PK\x03\x04": "is a zip archive, or a PyTorch or Keras file. Unpack it, or export the weights "
    "as .npz or .safetensors.",
}
_SIGNATURES = {
    **_ARCHIVES,
    b"version https://git-lfs": "is a Git LFS pointer, not the data. Run `git lfs pull` there.",
    b"\x89HDF": "is an HDF5 file. Load it with Keras, and save a TensorFlow checkpoint.",
    b"<!doctype html": "is a web page, not the data. Download the raw file again.",
    b"<html": "is a web page, not the data. Download the raw file again.",
}


def reject_impostor(file: File) -> None:
    """Call this once a file has failed to parse: real data could begin with any bytes."""
    head = file.head()
    for signature, explanation in _SIGNATURES.items():
        if head.startswith(signature) or head.lstrip().lower().startswith(signature):
            kind = NoCheckpointError if signature in _ARCHIVES else CheckpointError
            raise kind(f"{file.path} {explanation}") from None
    if file.path.lower().endswith(_TEXT_SUFFIXES):
        raise NoCheckpointError(
            f"{file.path} is a text file, not a checkpoint. Give the checkpoint's directory."
        ) from None
    if head[257:262] == b"ustar":
        raise NoCheckpointError(f"{file.path} {_PACKED.format('tar -xf')}") from None
