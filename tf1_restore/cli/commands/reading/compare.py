"""`tf1-restore compare`."""

from __future__ import annotations

import os

from tf1_restore.cli import screen
from tf1_restore.cli.main import FAILED, FINDING, FINE
from tf1_restore.cli.outputs import Html
from tf1_restore.core.errors import Error
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.core.pictures.chart import length_of
from tf1_restore.core.plan.plan import PlanError
from tf1_restore.core.results.comparison import Comparison, Verdict, headline, remarks
from tf1_restore.core.wording import printable
from tf1_restore.flag_parsing.parser import Arguments, Parser

_STYLES = {Verdict.AGREES: "", Verdict.DIFFERS: "red", Verdict.NOT_COMPARED: "yellow"}
_MAX_CAUSES = 10


def add_arguments(parser: Parser) -> None:
    parser.add_paths("SOURCE TARGET", 2, "slim_model/ keras_model/ --pair_by=structure")
    parser.add_options("sample", *RESTORE_OPTIONS)
    Html.add_arguments(parser)


def run(args: Arguments) -> int:
    html = Html(args)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # trying sizes makes TensorFlow complain
    from tf1_restore.tools.compare.compare import compare

    try:
        result = compare(*args.paths, **args.options)
    except PlanError as error:  # its usual status would say that the models differ
        raise Error(f"The layers cannot be paired, so nothing was compared.\n{error}") from error
    html.show(result)
    if args.json:
        screen.print_json(result)
    else:
        _print(result)
    return {True: FINE, False: FINDING, None: FAILED}[result.agrees]


def _print(result: Comparison) -> None:
    rows = [
        (row.layer, row.verdict, "" if row.error is None else f"{row.error:.2g}", _bar(row.error))
        for row in result.layers
    ]
    if not screen.on_terminal():
        for cells, row in zip(rows, result.layers):
            screen.print_fields(*cells, row.cause)
    elif rows:
        styles = [_STYLES[row.verdict] for row in result.layers]
        screen.print_table(("layer", "", ">error", "1e-8 ...   1"), rows, styles)
        print()
        others = [r for r in result.layers if r.cause and r is not result.first_difference]
        for row in others[:_MAX_CAUSES]:
            print(screen.paint(printable(str(row)), _STYLES[row.verdict]))
        if others[_MAX_CAUSES:]:
            print(f"and {len(others) - _MAX_CAUSES:,} more, which --json lists")
    for line in remarks(result):
        screen.print_summary(line)
    screen.print_summary(headline(result), "bold")


def _bar(error: float | None) -> str:
    return screen.bar(length_of(error))
