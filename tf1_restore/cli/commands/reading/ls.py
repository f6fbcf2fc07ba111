"""`tf1-restore ls`."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import Sequence

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.cli.outputs import Html
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import element_count
from tf1_restore.core.options import FILTERS
from tf1_restore.core.results.listing import Tensor
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import counted, shape_text, size_text
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.list_tensors import list_tensors
from tf1_restore.storage.collector import collector_paused
from tf1_restore.storage.opening import open_checkpoint

_shape_text = lru_cache(maxsize=4096)(shape_text)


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
    extra = ("variable",) if any(tensor.variable for tensor in tensors) else ()
    if args.json:
        keys = ("name", "shape", "dtype", "role", *extra)
        rows = [{key: getattr(tensor, key) for key in keys} for tensor in tensors]
        screen.print_json({"prefix": checkpoint.prefix, "tensors": rows})
        return FINE
    if args.tree or depth:
        _print_tree(tensors, depth)
    elif screen.on_terminal():
        screen.print_table(
            ("name", "shape", "dtype", ">size", "role", *extra),
            [_cells(tensor, size_text(tensor.size), bool(extra)) for tensor in tensors],
            ["dim" if tensor.role in TRAINING_STATE else "" for tensor in tensors],
        )
    else:
        screen.print_records(_cells(tensor, str(tensor.size), bool(extra)) for tensor in tensors)
    screen.print_summary("")
    screen.print_summary(checkpoint.prefix, "bold")
    by_role: dict[str, list[Tensor]] = {role: [] for role in Role}
    for tensor in tensors:
        by_role[tensor.role].append(tensor)
    for role, group in {**by_role, "total": tensors}.items():
        if group:
            count, values, size = _totals(group)
            amounts = f"{counted(count, 'tensor'):>15}{counted(values, 'value'):>24}"
            screen.print_summary(f"  {role:15}{amounts}{size_text(size):>11}")
    return FINE


def _cells(tensor: Tensor, size: str, with_variable: bool) -> tuple[str, ...]:
    cells = (tensor.name, _shape_text(tensor.shape), tensor.dtype, size, tensor.role)
    return (*cells, tensor.variable or "") if with_variable else cells


def _totals(tensors: Sequence[Tensor]) -> tuple[int, int, int]:
    shapes = Counter(tensor.shape for tensor in tensors)
    values = sum(element_count(shape) * count for shape, count in shapes.items())
    return len(tensors), values, sum(tensor.size for tensor in tensors)


def _print_tree(tensors: Sequence[Tensor], depth: int | None) -> None:
    """With no depth it shows every scope, but no tensors inside one."""
    separator = "/" if any("/" in tensor.name for tensor in tensors) else "."  # as in PyTorch
    groups: dict[tuple[str, ...], list[Tensor]] = {}
    for tensor in tensors:
        path = tuple(tensor.name.split(separator))
        for length in range(1, min(depth or max(len(path) - 1, 1), len(path)) + 1):
            groups.setdefault(path[:length], []).append(tensor)
    total = sum(tensor.size for tensor in tensors) or 1
    rows = []
    for path, group in groups.items():
        count, values, size = _totals(group)
        is_scope = any(tensor.name != separator.join(path) for tensor in group)
        if not screen.on_terminal():
            screen.print_fields(separator.join(path), count, values, size, f"{size / total:.1%}")
            continue
        name = "  " * (len(path) - 1) + path[-1] + (separator if is_scope else "")
        rows.append(
            (name, f"{count:,}", size_text(size), f"{size / total:.1%}", screen.bar(size / total))
        )
    if rows:
        screen.print_table(("scope", ">tensors", ">size", ">share", ""), rows)
