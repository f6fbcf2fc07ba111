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
from tf1_restore.operations.summarize import Statistics, Summary, summarize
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
    summaries = summarize(args.paths[0], slice=args.slice, **options)
    if args.json:
        _print_json(summaries, args.full)
        return FINE
    for summary in summaries:
        print(
            screen.paint(printable(summary.name), "bold"), summary.dtype, shape_text(summary.shape)
        )
        if summary.values is not None:
            print(_values_text(summary.values, args.full))
        if summary.statistics and summary.values is not None and summary.values.size > 1:
            _print_statistics(summary.statistics)
        print()
    return FINE


def _print_json(summaries: Iterable[Summary], full: bool) -> None:
    rows = []
    for summary in summaries:
        small = summary.values is not None and summary.values.size <= _ABRIDGE_ABOVE
        rows.append(plain({**vars(summary), "values": summary.values if full or small else None}))
    print(json.dumps({"tensors": rows}, allow_nan=False))


def _values_text(values: np.ndarray, full: bool) -> str:
    def string(item: bytes) -> str:
        return repr(item) if full or len(item) <= 60 else f"{item[:40]!r}... ({len(item):,} bytes)"

    return np.array2string(
        values,
        max_line_width=screen.width() if screen.on_terminal() else 100,
        precision=None if full else 4,
        floatmode="unique" if full else "maxprec",
        threshold=sys.maxsize if full else _ABRIDGE_ABOVE,
        edgeitems=3 if values.ndim <= 2 else 2 if values.ndim == 3 else 1,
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
