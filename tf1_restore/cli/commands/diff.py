"""`tf1-restore diff`."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINDING, FINE
from tf1_restore.cli.outputs import Html
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import DIFF_OPTIONS
from tf1_restore.core.results.difference import DifferenceByScope, DifferenceDocument
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.diff import diff


def add_arguments(parser: Parser) -> None:
    parser.add_paths("OLD NEW", 2, "pretrained/ run/ --include=resnet --exclude=logits")
    parser.add_argument("--atol", type=float, default=0.0, help="Ignore changes up to this size.")
    parser.add_argument(
        "--rtol", type=float, default=0.0, help="Ignore changes up to this share of the old value."
    )
    parser.add_argument("--depth", type=int, help="Give the change of each scope at this level.")
    parser.add_options(*DIFF_OPTIONS)
    Html.add_arguments(parser)


def run(args: Arguments) -> int:
    old, new = args.paths
    if args.depth is not None and args.depth < 1:
        raise UsageError("--depth must be at least 1.")
    html = Html(args)
    with screen.progress_bar("Comparing") as progress:
        tolerances = args.keywords("atol", "rtol")
        difference = diff(old, new, progress=progress, **tolerances, **args.options)
    html.show(difference)
    list_state = any(role in args.options.get("roles", ()) for role in TRAINING_STATE)
    if args.depth:
        screen.show(DifferenceByScope(difference, list_state, args.depth), args.json)
    else:
        screen.show(DifferenceDocument(difference, list_state), args.json)
    return FINDING if difference else FINE
