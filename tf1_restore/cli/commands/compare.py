"""`tf1-restore compare`."""

from __future__ import annotations

import os

from tf1_restore.cli import screen
from tf1_restore.cli.main import FAILED, FINDING, FINE
from tf1_restore.cli.outputs import Html
from tf1_restore.core.errors import Error
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.core.plan.plan import PlanError
from tf1_restore.core.results.comparison import ComparisonDocument
from tf1_restore.operations.arguments.command_line import Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.add_paths("SOURCE TARGET", 2, "slim_model/ keras_model/ --pair_by=structure")
    parser.add_options("sample", *RESTORE_OPTIONS)
    parser.add_argument(
        "--expected",
        help="An .npz file of outputs that were recorded elsewhere for the sample. They alone then "
        "judge the target, so the source needs no graph.",
    )
    Html.add_arguments(parser)


def run(args: Arguments) -> int:
    html = Html(args)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # trying sizes makes TensorFlow complain
    from tf1_restore.tools.compare.compare import compare

    try:
        result = compare(*args.paths, expected=args.expected, **args.options)
    except PlanError as error:  # its usual status would say that the models differ
        raise Error(f"The layers cannot be paired, so nothing was compared.\n{error}") from error
    html.show(result)
    screen.show(ComparisonDocument(result), args.json)
    if result.agrees is None:
        return FAILED
    return FINE if result.agrees else FINDING
