"""`tf1-restore diff`."""

from __future__ import annotations

from collections import Counter

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINDING, FINE
from tf1_restore.core.names import natural_key
from tf1_restore.core.options import DIFF_OPTIONS
from tf1_restore.core.wording import shape_text
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.diff import Changed, Difference, diff

_STYLES = {"added": "green", "removed": "red", "reshaped": "magenta", "changed": "yellow"}
_MAX_SCOPES = 24


def add_arguments(parser: Parser) -> None:
    parser.add_paths("OLD NEW", 2, "pretrained/ run/ --include=resnet --exclude=logits")
    parser.add_argument("--atol", type=float, default=0.0, help="Ignore changes up to this size.")
    parser.add_argument(
        "--rtol", type=float, default=0.0, help="Ignore changes up to this share of the old value."
    )
    parser.add_options(*DIFF_OPTIONS)


def run(args: Arguments) -> int:
    old, new = args.paths
    with screen.progress_bar("Comparing") as progress:
        tolerances = args.keywords("atol", "rtol")
        difference = diff(old, new, progress=progress, **tolerances, **args.options)
    if args.json:
        screen.print_json(difference)
    else:
        _print(difference)
    return FINDING if difference else FINE


def _print(difference: Difference) -> None:
    rows = [
        *((name, "added", "") for name in difference.added),
        *((name, "removed", "") for name in difference.removed),
        *(
            (r.name, "reshaped", f"{shape_text(r.old_shape)} to {shape_text(r.new_shape)}")
            for r in difference.reshaped
        ),
        *((change.name, "changed", _size(change)) for change in difference.changed),
    ]
    rows.sort(key=lambda row: natural_key(row[0]))
    if not screen.on_terminal():
        for name, kind, detail in rows:
            screen.print_fields(kind, name, detail)
    elif rows:
        screen.print_table(("name", "", "by how much"), rows, [_STYLES[row[1]] for row in rows])
        print()
        _print_scopes([row[0] for row in rows], difference.same)
        print()
    counts = (f"{len(names):,} {kind}" for kind, names in vars(difference).items() if names)
    screen.print_summary(("" if difference else "No difference: ") + ", ".join(counts), "bold")


def _size(change: Changed) -> str:
    parts = [f"{change.count:,} of {change.elements:,}"]
    if change.max_change is not None and change.relative_change is not None:
        parts = [f"max {change.max_change:.3g}", f"relative {change.relative_change:.3g}"]
    if change.old_dtype != change.new_dtype:
        parts.insert(0, f"{change.old_dtype} to {change.new_dtype}")
    return ", ".join(parts)


def _print_scopes(different: list[str], same: tuple[str, ...]) -> None:
    """The share of each scope's tensors that differ, at the finest level that fits a screen."""

    def scope(name: str, depth: int) -> str:
        path = name.split("/")
        return "/".join(path[: max(min(depth, len(path) - 1), 1)])

    names = sorted([*different, *same], key=natural_key)
    depth = next((d for d in (3, 2) if len({scope(n, d) for n in names}) <= _MAX_SCOPES), 1)
    totals, moved = (Counter(scope(name, depth) for name in group) for group in (names, different))
    rows = [(s, f"{moved[s]:,} of {n:,}", screen.bar(moved[s] / n)) for s, n in totals.items()]
    screen.print_table(("scope", ">differ", ""), rows, ["" if moved[s] else "dim" for s in totals])
