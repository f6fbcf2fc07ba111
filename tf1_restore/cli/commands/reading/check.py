"""`tf1-restore check`."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINDING, FINE
from tf1_restore.core.options import FILTERS
from tf1_restore.core.wording import counted, fold, printable
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.check import CheckReport, check


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH", 1, "run/model.ckpt-90000")
    parser.add_options(*FILTERS)


def run(args: Arguments) -> int:
    with screen.progress_bar("Checking") as progress:
        report = check(args.paths[0], progress=progress, **args.options)
    if args.json:
        screen.print_json(report)
    else:
        _print(report)
    return FINDING if report.findings else FINE


def _print(report: CheckReport) -> None:
    alike: dict[str, list[str]] = {}
    for finding in report.findings:
        if screen.on_terminal():
            names = alike.setdefault(f"{finding.kind}: {finding.message}", [])
            names += filter(None, [finding.name])
        else:
            screen.print_fields(finding.kind, finding.name or "", finding.message)
    for message, names in alike.items():
        print(screen.paint(printable(message), "red"))
        for line in fold(names, 8):
            print(f"  {printable(line)}")
    outcome = counted(len(report.findings), "finding") if report.findings else "all fine"
    summary = f"{report.prefix}: {counted(report.checked, 'tensor')} checked, {outcome}"
    screen.print_summary(summary, "red" if report.findings else "green")
