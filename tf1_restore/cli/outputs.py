"""The files that a command writes beside its report: `--html` and `--write_mapping`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.storage.atomic.staging import check_new_file, new_file, output_file

if TYPE_CHECKING:
    from typing_extensions import Protocol

    class _Pictured(Protocol):
        def _repr_html_(self) -> str: ...


class OutputFile:
    """A file that a flag asks for. It is false, and writes nothing, if the flag was not given.

    A path that may not be written is refused at once, before the work begins.
    """

    def __init__(self, args: Arguments, given: str | None, example: str) -> None:
        self._args, self._path = args, None if given is None else output_file(given, example)
        self.check()

    def check(self) -> None:
        """Refuses a path that exists or is an input. Only after the work are all inputs known."""
        if self._path:
            check_new_file(self._path, self._args.overwrite)

    def __bool__(self) -> bool:
        return bool(self._path)

    def write(self, text: str) -> None:
        if self._path:
            with new_file(self._path, self._args.overwrite) as stream:
                stream.write(text.encode())


class Html(OutputFile):
    """The page that `--html` asks for, which holds what a notebook would show."""

    def __init__(self, args: Arguments) -> None:
        super().__init__(args, args.html, "report.html")

    @staticmethod
    def add_arguments(parser: Parser) -> None:
        parser.add_argument("--html", metavar="FILE", help="Also write the result as a web page.")
        parser.add_switch("--overwrite", "Replace an output that exists.")

    def show(self, result: _Pictured) -> None:
        if self:
            from tf1_restore.render.html import page

            self.write(page(" ".join(self._args.paths), result._repr_html_()))
