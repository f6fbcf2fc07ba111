"""`tf1-restore check`."""

from __future__ import annotations

from typing import Iterator, Sequence

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINDING, FINE
from tf1_restore.core.options import FILTERS
from tf1_restore.core.wording import counted, fold
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.check import CheckReport, check
from tf1_restore.render.document import Document, Line, Style


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH", 1, "run/model.ckpt-90000")
    parser.add_options(*FILTERS)


def run(args: Arguments) -> int:
    with screen.progress_bar("Checking") as progress:
        report = check(args.paths[0], progress=progress, **args.options)
    screen.show(_CheckDocument(report), args.json)
    return FINDING if report.findings else FINE


class _CheckDocument(Document):
    """Shows the findings. A terminal gets each message once, with the names under it."""

    def __init__(self, report: CheckReport) -> None:
        self._report = report

    def body(self) -> Iterator[Line]:
        by_message: dict[str, list[str]] = {}
        for finding in self._report.findings:
            names = by_message.setdefault(f"{finding.kind}: {finding.message}", [])
            if finding.name:
                names.append(finding.name)
        for message, names in by_message.items():
            yield Line(message, Style.BAD)
            yield from (Line(f"  {line}") for line in fold(names, 8))

    def records(self) -> Iterator[Sequence[str]]:
        return ((each.kind, each.name or "", each.message) for each in self._report.findings)

    def summary(self) -> Iterator[Line]:
        report = self._report
        checked = f"{report.prefix}: {counted(report.checked, 'tensor')} checked"
        if report.findings:
            yield Line(f"{checked}, {counted(len(report.findings), 'finding')}", Style.BAD)
        else:
            yield Line(f"{checked}, all fine", Style.GOOD)

    def data(self) -> object:
        return self._report
