"""What `layout="torch"` cannot settle in a restore. A `transpose` rule settles a variable."""

from __future__ import annotations

from typing import Iterator, Sequence

from tf1_restore.core.index import without_ones
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.checks.axes import hides
from tf1_restore.planning.fixes.layouts import shapes_of, transpose_option
from tf1_restore.planning.leaves import last_word
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.torch_layout.arrangements import other_arrangements
from tf1_restore.planning.torch_layout.restoring import TorchLayout


def open_axes(matching: Matching) -> Iterator[Problem]:
    reasons = matching.torch.open if matching.torch else {}
    if not reasons:
        return
    rank = len(shapes_of(matching, next(iter(reasons)))[0])
    alike = [name for name in reasons if len(shapes_of(matching, name)[0]) == rank]
    moved = transpose_option(matching, alike, (*range(2, rank), 1, 0))
    kept = transpose_option(matching, alike, tuple(range(rank)))
    split = [name for name in alike if len(shapes_of(matching, name)[1]) > rank]
    moved += f"\nand {matching.options.spell('reshape', ','.join(split))}" if split else ""
    yield Problem(
        ProblemKind.LAYOUT,
        f"Nothing settles the order of axes of {counted(len(reasons), 'variable')}:",
        f"For the kernel of a dense layer or a convolution, add {moved}\n"
        f"To keep PyTorch's order, as for an embedding table, add {kept}",
        tuple(reasons),
        tuple(f"{name}: {reason}" for name, reason in reasons.items()),
    )


def torch_problems(matching: Matching) -> Iterator[Problem]:
    layout = matching.torch
    if layout:
        decided = [
            n for n in matching.target.leaders if n in layout.decided and n in matching.assigned
        ]
        in_torch = {name: matching.found[name] for name in decided}
        yield from other_arrangements(layout.orders, in_torch, matching.options.spell)
        yield from _squares_in_doubt(matching, layout, decided)


def _squares_in_doubt(
    matching: Matching, layout: TorchLayout, decided: Sequence[str]
) -> Iterator[Problem]:
    """Only `nn.Linear` is sure to be transposed. A bare parameter or GPT-2's Conv1D is not."""
    has_others = any(
        len(stored) == 2 and stored == variable != without_ones(layout.stored_shape(name))
        for name in matching.found
        for stored, variable in [map(without_ones, shapes_of(matching, name))]
    )
    names = [
        name
        for name in decided
        if matching.assigned[name].steps
        and hides((1, 0), shapes_of(matching, name)[0])
        and (has_others or "weight" not in last_word(matching.found[name]))
    ]
    if names:
        yield Problem(
            ProblemKind.LAYOUT,
            f"These square matrices would be transposed as nn.Linear's are, but the source has "
            f"{'matrices' if has_others else 'them as parameters'} of another kind: "
            f"{first_few(names)}.",
            f"If PyTorch computes x @ w with them, add {transpose_option(matching, names, (0, 1))}"
            f"\nIf it computes x @ w.T, say so with {transpose_option(matching, names, (1, 0))}",
            tuple(names),
        )
