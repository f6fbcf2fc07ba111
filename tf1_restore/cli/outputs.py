"""The files that a command writes beside its report: `--html` and `--write_mapping`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tf1_restore.core.pictures.page import page
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.storage.atomic.exchange import tails_at
from tf1_restore.storage.atomic.staging import check_new_file, new_file, output_file
from tf1_restore.storage.checkpoint.state_file import STATE_FILE
from tf1_restore.storage.encoding.table import PART_OF_A_CHECKPOINT
from tf1_restore.storage.formats.registry import is_readable
from tf1_restore.storage.fs import files

if TYPE_CHECKING:
    from typing_extensions import Protocol

    class _Pictured(Protocol):
        def _repr_html_(self) -> str: ...


class Output:
    """Refuses its path before the work begins. Without a path, it writes nothing."""

    def __init__(self, args: Arguments, given: str | None, example: str) -> None:
        self._args, self._path = args, None if given is None else output_file(given, example)
        if self._path:
            check_new_file(self._path, _inputs(args), args.overwrite)

    def __bool__(self) -> bool:
        return bool(self._path)

    def write(self, text: str) -> None:
        if self._path:
            with new_file(self._path, _inputs(self._args), self._args.overwrite) as stream:
                stream.write(text.encode())


class Html(Output):
    def __init__(self, args: Arguments) -> None:
        super().__init__(args, args.html, "report.html")

    @staticmethod
    def add_arguments(parser: Parser) -> None:
        parser.add_argument("--html", metavar="FILE", help="Also write the result as a web page.")
        parser.add_switch("--overwrite", "Replace an output that exists.")

    def show(self, result: _Pictured) -> None:
        if self:
            self.write(page(" ".join(self._args.paths), result._repr_html_()))


def _inputs(args: Arguments) -> list[str]:
    """The files that the arguments name, also by a checkpoint's prefix or its directory."""
    given = (*args.paths, *map(args.options.get, ("rename_file", "sample")))
    paths = [files.absolute(path) for path in given if path]
    within = (
        files.join(path, name)
        for path in paths
        for name in files.list_dir(path)
        if name == STATE_FILE or is_readable(name) or PART_OF_A_CHECKPOINT.search(name)
    )
    return [*paths, *within, *(path + tail for path in paths for tail in tails_at(path))]
