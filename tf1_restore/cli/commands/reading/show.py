"""`tf1-restore show`."""

from __future__ import annotations

import json
import sys
from typing import Iterable, cast

import numpy as np

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.core.options import FILTERS
from tf1_restore.core.wording import printable, shape_text
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.summarize import Statistics, Summary, summaries
from tf1_restore.storage.encoding.plain_json import plain

_ABRIDGE_ABOVE = 100


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH [PATTERN...]", "+", "pretrained/ logits/weights --slice='..., :5'")
    parser.add_switch("--full", "Print every value, exactly.")
    parser.add_argument("--slice", help="A part of each tensor, as in NumPy: '0, :3'.")
    parser.add_options(*FILTERS)


def run(args: Arguments) -> int:
    options = dict(args.options)
    options["include"] = [*args.paths[1:], *options.get("include", ())] or None
    found = summaries(args.paths[0], args.slice, options, None if args.full else _edge)
    if args.json:
        _print_json(found, args.full)
        return FINE
    for summary, is_abridged in found:
        print(
            screen.paint(printable(summary.name), "bold"), summary.dtype, shape_text(summary.shape)
        )
        if summary.values is not None:
            print(_values_text(summary.values, args.full, is_abridged))
        if summary.statistics and summary.values is not None and summary.values.size > 1:
            _print_statistics(summary.statistics)
        print()
    return FINE


def _print_json(found: Iterable[tuple[Summary, bool]], full: bool) -> None:
    rows = []
    for summary, is_abridged in found:
        small = (
            summary.values is not None and not is_abridged and summary.values.size <= _ABRIDGE_ABOVE
        )
        rows.append(plain({**vars(summary), "values": summary.values if full or small else None}))
    print(json.dumps({"tensors": rows}, allow_nan=False))


def _edge(rank: int) -> int:
    return 3 if rank <= 2 else 2 if rank == 3 else 1


def _values_text(values: np.ndarray, full: bool, is_abridged: bool) -> str:
    def string(item: bytes) -> str:
        return repr(item) if full or len(item) <= 60 else f"{item[:40]!r}... ({len(item):,} bytes)"

    return np.array2string(
        values,
        max_line_width=screen.width() if screen.on_terminal() else 100,
        precision=None if full else 4,
        floatmode="unique" if full else "maxprec",
        threshold=sys.maxsize if full else 0 if is_abridged else _ABRIDGE_ABOVE,
        edgeitems=_edge(values.ndim),
        separator=", ",
        formatter={"object": lambda item: string(cast(bytes, item))},
    )


def _print_statistics(statistics: Statistics) -> None:
    fields = {key: value for key, value in vars(statistics).items() if key != "histogram"}
    texts = [
        f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in fields.items()
        if value is not None
    ]
    if not screen.on_terminal():
        screen.print_fields(*texts)
        return
    print("  ".join(texts[:-3]))
    print(
        screen.paint("  ".join(texts[-3:]), "red" if statistics.nan or statistics.infinite else "")
    )
    counts, low, high = statistics.histogram, statistics.min or 0, statistics.max or 0
    for position, count in enumerate(counts if len(counts) > 1 else ()):
        edge = low + (high / len(counts) - low / len(counts)) * position
        print(
            f"{edge:11.4g} {count:>12,} {screen.paint(screen.bar(count / max(counts), 40), 'cyan')}"
        )
