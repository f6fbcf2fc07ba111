"""Offers `layout="torch"`, and words what a restore under it leaves open or in doubt."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Sequence

from tf1_restore.core.plan.rows import Problem, ProblemKind, StepKind
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.fixes.layouts import hides, shapes_of, transpose_option
from tf1_restore.planning.fixes.suggestions import replan
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.torch_layout.doubts import (
    across_a_flatten,
    flatten_warning,
    gates_warning,
    shuffle_warning,
)
from tf1_restore.planning.torch_layout.names import is_counter, last_word, looks_like_torch
from tf1_restore.planning.torch_layout.restoring import TorchLayout


def offer_layout(matching: Matching, unmet: Sequence[str]) -> str:
    """Empty unless the source has PyTorch's names, and the option is off."""
    if matching.torch or not looks_like_torch(matching.source.leaders):
        return ""
    trial = _under_the_layout(matching)
    if len(trial.assigned) + len(trial.torch.open if trial.torch else ()) < len(matching.assigned):
        return ""  # the user's own rules already do its work
    cured = sum(name in trial.assigned for name in unmet)
    reach = f" That would match {cured:,} of {len(unmet):,}." if cured else ""
    option = matching.options.spell("layout", "torch")
    return (
        f"The source has PyTorch's names, and so its axes.{reach} To translate both, add {option}"
    )


def _under_the_layout(matching: Matching) -> Matching:
    settings = matching.options.settings.copy()
    settings["layout"] = "torch"
    return replan(matching, replace(matching.options, settings=settings))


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


def torch_doubts(matching: Matching) -> Iterator[Problem]:
    layout = matching.torch
    if layout is None:
        yield from _left_untransposed(matching)
        return
    weights = [name for name in matching.assigned if name not in matching.target.followers]
    decided = [name for name in weights if name in layout.decided]
    flattened = across_a_flatten(decided, layout.orders, matching.target.entries)
    if flattened:
        axes = (1, 0) if matching.assigned[flattened[0]].steps else (0, 1)
        said = transpose_option(matching, flattened, axes)
        yield from flatten_warning(flattened, f"\nOnce they do, say so with {said}")
    yield from shuffle_warning(layout.orders)
    yield from gates_warning((name, matching.found[name]) for name in weights)
    yield from _squares_in_doubt(matching, layout, decided)
    yield from _partly_taken(matching)


def guessed_axes(matching: Matching) -> Iterator[str]:
    layout = matching.torch
    if layout and layout.orders.why_no_graph and any(r.steps for r in matching.assigned.values()):
        yield (
            "Without the model's graph, names decided the axes, and a flatten can go unseen. "
            + layout.orders.why_no_graph
        )


def _left_untransposed(matching: Matching) -> Iterator[Problem]:
    """Renames alone can make a plan pass whose square matrices are all the wrong way round."""
    if any(rule.kind == StepKind.TRANSPOSE for rule in matching.options.shape_rules):
        return
    names = [
        name
        for name in matching.assigned
        if name in matching.found
        and looks_like_torch([matching.found[name]])
        and len(shapes_of(matching, name)[0]) > 1
    ]
    trial = _under_the_layout(matching) if names and not matching.mismatched else None
    names = [n for n in names if trial and n in trial.assigned and trial.assigned[n].steps]
    if names:
        yield Problem(
            ProblemKind.LAYOUT,
            f"The source has PyTorch's names, and PyTorch orders these axes otherwise: "
            f"{first_few(names)}.",
            f"To transpose them, add {matching.options.spell('layout', 'torch')}",
            tuple(names),
        )


def _squares_in_doubt(
    matching: Matching, layout: TorchLayout, decided: Sequence[str]
) -> Iterator[Problem]:
    """Only `nn.Linear` is sure to be transposed. A bare parameter or GPT-2's Conv1D is not."""
    has_others = any(
        stored == variable and stored[0] != stored[-1] and layout.stored_shape(name) != stored
        for name in matching.found
        for stored, variable in [shapes_of(matching, name)]
        if len(stored) == 2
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
            f"These square matrices are transposed as nn.Linear's are, but the source has "
            f"{'matrices' if has_others else 'them as parameters'} of another kind: "
            f"{first_few(names)}.",
            f"If PyTorch computes x @ w with them, add {transpose_option(matching, names, (0, 1))}"
            f"\nIf it computes x @ w.T, say so with {transpose_option(matching, names, (1, 0))}",
            tuple(names),
        )


def _partly_taken(matching: Matching) -> Iterator[Problem]:
    """PyTorch gives a layer a bias or a scale by default, where slim may give it none."""
    source, taken = matching.source, set(matching.found.values())
    layers = {old[: -len(last_word(old))] for old in taken if looks_like_torch([old])}
    variables = set(matching.wanted.values())
    left = [
        old
        for old in source.leaders
        if old not in taken
        and old[: -len(last_word(old))] in layers
        and not is_counter(old)
        and source.classified[old].role not in TRAINING_STATE
        and matching.renaming.new[old].name not in variables
    ]
    if left:
        yield Problem(
            ProblemKind.LAYOUT,
            f"The model takes their layers, and has no variable for {first_few(left)}.",
            "Without them it computes something else. Give those layers a bias or a scale.",
            tuple(left),
        )
