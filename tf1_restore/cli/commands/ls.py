"""`tf1-restore ls`."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.cli.outputs import Html
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import FILTERS
from tf1_restore.core.results.listing import ListingByScope, ListingDocument
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.list_tensors import list_tensors
from tf1_restore.storage.collector import collector_paused
from tf1_restore.storage.opening import open_checkpoint


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH", 1, "pretrained/ --depth=2 --exclude=logits")
    parser.add_switch("--tree", "Fold by scope, with each scope's share.")
    parser.add_argument("--depth", type=int, help="Fold at this many levels of scope.")
    parser.add_switch("--trainable", "List only what the saved graph marks as trainable.")
    parser.add_options(*FILTERS)
    Html.add_arguments(parser)


@collector_paused()
def run(args: Arguments) -> int:
    depth = args.depth
    if depth is not None and depth < 1:
        raise UsageError("--depth must be at least 1.")
    html = Html(args)
    checkpoint = open_checkpoint(args.paths[0])
    tensors = list_tensors(checkpoint, trainable=args.trainable, **args.options)
    html.show(tensors)
    if args.tree or depth:
        screen.show(ListingByScope(tensors, checkpoint.prefix, depth), args.json)
    else:
        screen.show(ListingDocument(tensors, checkpoint.prefix), args.json)
    return FINE
