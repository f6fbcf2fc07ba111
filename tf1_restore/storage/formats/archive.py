"""Unpacks a tar or zip archive into a temporary folder, and finds the model in it."""

from __future__ import annotations

import contextlib
import lzma
import os
import posixpath
import re
import shutil
import stat
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from typing import IO, Iterator, NamedTuple

from tf1_restore.core.errors import CheckpointError, Error, NoCheckpointError
from tf1_restore.core.wording import first_few, printable, size_text
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.formats.registry import ARCHIVE, format_of, models_in
from tf1_restore.storage.fs import files, limits, zip_members
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.fs.temporary import temporary_folder

_ESCAPING_NAME = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)|\0")
# The end of a path to one file of a model that has several.
_SEVERAL_FILES = re.compile(
    r"(\.index|\.data[^/]*|-[^/]{5}-of-\d{5}|\*|[^/]*(\.meta|\.pb|\.pbtxt|\.json|checkpoint))$"
)
_LARGE_BYTES = 1 << 20
_MALFORMED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_in_use: weakref.WeakValueDictionary[object, Unpacked] = weakref.WeakValueDictionary()


class _Member(NamedTuple):
    name: str
    size: int
    stream: IO[bytes] | None
    is_link: bool


class _StrictHeader(tarfile.TarInfo):
    """Raises for a truncated or damaged header, which tarfile would take for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> _StrictHeader:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from None


class Unpacked:
    """An archive in a temporary folder, which goes when nothing refers to this, or on exit.

    Of the large members, it holds only those whose names begin with `stem`.
    """

    def __init__(self, file: files.File, stem: str) -> None:
        self.archive, self._stem = file.path, stem
        self._links: list[str] = []
        top, remove = temporary_folder(owner=self)
        self.folder = os.path.join(top, files.split(file.path)[1])
        try:
            os.mkdir(self.folder)
            self._unpack(file)
        except BaseException:
            remove()
            raise

    def label(self, path: str) -> str:
        """Turns a path in the folder into one that the user could type."""
        return self.archive + path[len(self.folder) :]

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Puts the archive's path in place of the folder's, in errors from the block."""
        try:
            yield
        except CheckpointError as error:
            error.args = (str(error).replace(self.folder, self.archive) + self._about_links(),)
            raise

    def model(self, inner: str) -> str:
        """Gives the path that `inner` means, or else that of the one model nearest the top."""
        start = os.path.normpath(os.path.join(self.folder, inner))
        if not os.path.isdir(start):
            return start
        level, single = [start], []
        while level:
            found = [folder for folder in level if locating.holds_a_checkpoint(folder)]
            if found:
                return self._only(found)
            single += [os.path.join(f, name) for f in level for name in models_in(f)]
            below = (os.path.join(f, n) for f in level for n in os.listdir(f) if n != "__MACOSX")
            level = sorted(filter(os.path.isdir, below))
        return self._only(single)

    def _only(self, models: list[str]) -> str:
        if not models:
            raise NoCheckpointError(
                f"{self.archive} holds no checkpoint, and no file of weights.{self._about_links()}"
            )
        if models[1:]:
            choices = printable(first_few(list(map(self.label, models))))
            raise CheckpointError(f"{self.archive} holds several models. Name one: {choices}")
        return models[0]

    def require_no_link(self, prefix: str) -> None:
        """Raises if a file of the checkpoint at this path was a link, and so is not there."""
        paths = (os.path.normpath(os.path.join(self.folder, name)) for name in self._links)
        if any(path.startswith(f"{prefix}.") for path in paths):
            raise CheckpointError(f"{prefix} lacks a file.")

    def _about_links(self) -> str:
        if not self._links:
            return ""
        return (
            f"\nThe archive's links are not followed: {first_few(self._links, 3)}. If the model "
            "needs them, unpack it yourself."
        )

    def _unpack(self, file: files.File) -> None:
        limit, total = limits.unpacked(file.size), 0
        try:
            for count, (name, size, stream, is_link) in enumerate(_members(file), 1):
                name = name.replace("\\", "/")
                is_wanted = size < _LARGE_BYTES or self._may_belong(posixpath.normpath(name))
                total += size if is_wanted else 0
                limits.check("the number of its members", count, limits.MAX_MEMBERS, file.path)
                if total > limit:
                    raise CheckpointError(
                        f"{file.path}: its unpacked size is over the limit of "
                        f"{size_text(limit)} for an archive of this size. Unpack it yourself."
                    )
                if _ESCAPING_NAME.search(name):
                    raise CheckpointError(
                        f"{file.path} has the member {name!r:.100}, which would land outside the "
                        "folder that it is unpacked in. Do not trust this archive."
                    )
                if is_link:
                    self._links.append(name)
                elif stream and is_wanted:
                    self._write(name, size, stream)
        except Error:
            raise
        except (*_MALFORMED, OSError, EOFError, ValueError, IndexError, RuntimeError) as error:
            if isinstance(error, OSError) and error.errno:
                raise CheckpointError(f"Cannot unpack {file.path}: {error}.") from error
            reject_impostor(file)
            if not (total or format_of(file.path) is ARCHIVE or file.head().startswith(b"PK")):
                raise CheckpointError(
                    f"{file.path} is compressed, and holds no tar archive. Unpack it first."
                ) from None
            raise CheckpointError(
                f"{file.path} is truncated or damaged, or is no tar or zip archive: "
                f"{str(error).partition(chr(10))[0]:.200}. Copy or download it again."
            ) from None

    def _may_belong(self, name: str) -> bool:
        """A model's graph may have another name, or lie in a folder above."""
        return name.startswith(self._stem) or name.endswith((".meta", ".pb", ".pbtxt"))

    def _write(self, name: str, size: int, stream: IO[bytes]) -> None:
        if size > shutil.disk_usage(self.folder).free:
            raise CheckpointError(
                f"{printable(name)} in {self.archive} needs {size_text(size)}, which "
                f"{tempfile.gettempdir()} lacks. Set TMPDIR, or unpack the archive yourself."
            )
        path = os.path.join(self.folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with stream, open(path, "wb") as output:
            shutil.copyfileobj(stream, output, 1 << 20)


def unpack(path: str, inner: str) -> Unpacked:
    """Unpacks what the path `inner` in an archive may need, unless that is unpacked already."""
    stem = _SEVERAL_FILES.sub("", posixpath.normpath(f"/{inner}")[1:])
    with files.File(path) as file:
        key = path, file.identity, stem
        _in_use[key] = unpacked = _in_use.get(key) or Unpacked(file, stem)
    return unpacked


def holder_of(path: str) -> Unpacked | None:
    """Gives the unpacked archive whose folder holds this path, if one does."""
    return next((each for each in _in_use.values() if path.startswith(each.folder)), None)


def _members(file: files.File) -> Iterator[_Member]:
    """Lists the members. Only a plain file gets a stream, so no link is ever made or followed."""
    is_zip = file.head().startswith(b"PK")
    file.handle.seek(0)
    if is_zip:
        with zip_members.open_zip(file, limits.MAX_MEMBERS) as zipped:
            for info in zipped.infolist():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                stream = None if is_link or info.is_dir() else zipped.open(info)
                yield _Member(info.filename, info.file_size, stream, is_link)
        return
    with tarfile.open(fileobj=file.handle, tarinfo=_StrictHeader) as tar:
        for each in tar:
            stream = tar.extractfile(each) if each.isfile() else None
            yield _Member(each.name, each.size, stream, each.issym() or each.islnk())
        tar.fileobj.read(1 << 20)  # gzip verifies its checksum at its very end
