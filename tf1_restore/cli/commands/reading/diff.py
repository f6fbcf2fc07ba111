"""`tf1-restore diff`."""

from __future__ import annotations

import math
from collections import Counter
from typing import Sequence

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINDING, FINE
from tf1_restore.cli.outputs import Html
from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import scope_at, scope_of
from tf1_restore.core.options import DIFF_OPTIONS
from tf1_restore.core.results.difference import (
    Row,
    ScopeChange,
    apart_from_state,
    headline,
    rows_of,
    scope_changes,
)
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.diff import diff
from tf1_restore.storage.encoding.plain_json import plain

_STYLES = {"added": "green", "removed": "red", "reshaped": "magenta", "changed": "yellow"}
_MAX_SCOPES = 24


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
    rows = rows_of(difference)
    is_asked_for = any(role in args.options.get("roles", ()) for role in TRAINING_STATE)
    main, state = (rows, ()) if is_asked_for else apart_from_state(rows)
    if args.json:
        scopes = {"scopes": _scopes(main, args.depth)} if args.depth else {}
        screen.print_json({**plain(difference), **scopes})
        return FINDING if difference else FINE
    if args.depth:
        _print_scopes(_scopes(main, args.depth))
        _print_state(state)
    elif screen.on_terminal():
        _print_tables([row for row in main if row.differs], main)
        _print_state(state)
    else:
        for row in (row for row in rows if row.differs):
            screen.print_fields(row.kind, row.name, row.detail)
    screen.print_summary(headline(difference), "bold")
    return FINDING if difference else FINE


def _scopes(rows: Sequence[Row], depth: int) -> list[ScopeChange]:
    return scope_changes(rows, lambda name: min(scope_at(name, depth), scope_of(name), key=len))


def _print_tables(different: Sequence[Row], rows: Sequence[Row]) -> None:
    if different:
        cells, styles = [row[:3] for row in different], [_STYLES[row.kind] for row in different]
        screen.print_table(("name", "", "by how much"), cells, styles)
        print()
        levels = (_scopes(rows, depth) for depth in (3, 2))
        _print_scopes(next((s for s in levels if len(s) <= _MAX_SCOPES), []) or _scopes(rows, 1))


def _print_scopes(scopes: Sequence[ScopeChange]) -> None:
    if not screen.on_terminal():
        for each in scopes:
            screen.print_fields(
                each.scope, each.differ, each.tensors, f"{each.relative_change:.3g}"
            )
        return
    changes = [each.relative_change for each in scopes]
    longest = max(filter(math.isfinite, changes), default=0) or 1
    cells = [
        (
            each.scope,
            f"{each.differ:,} of {each.tensors:,}",
            "unbounded" if math.isinf(change) else f"{change:.3g}",
            screen.bar(change / longest if math.isfinite(change) else 1),
        )
        for each, change in zip(scopes, changes)
    ]
    styles = ["" if each.differ else "dim" for each in scopes]
    screen.print_table(("scope", ">differ", ">relative", ""), cells, styles)
    print()


def _print_state(state: Sequence[Row]) -> None:
    kinds = Counter(row.kind for row in state if row.differs)
    if kinds:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        screen.print_summary(f"Training state: {counts}. To list it: --roles=optimizer,step", "dim")
