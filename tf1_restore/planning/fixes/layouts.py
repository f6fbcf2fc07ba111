"""Tells when two shapes are one tensor in two frameworks' layouts, and says what to do."""

from __future__ import annotations

from typing import Iterator, Sequence, Tuple

from tf1_restore.core.index import Shape, element_count
from tf1_restore.core.plan.rows import Problem, ProblemKind, StepKind
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.filters.patterns import exact_pattern
from tf1_restore.planning.pairing.matching import Matching

Axes = Tuple[int, ...]

_MAX_PATTERNS = 4


def permutation(old: Shape, new: Shape) -> Axes | None:
    """The axes that turn `old` into `new`. Where several do, PyTorch's order comes first."""
    if old == new or sorted(old) != sorted(new):
        return None
    free = [*range(2, len(old)), 1, 0]
    return tuple(free.pop([old[axis] for axis in free].index(size)) for size in new)


def reshape_is_plausible(old: Shape, new: Shape) -> bool:
    """Not if the same sizes come in another order: a reshape would scramble the values."""
    return element_count(old) == element_count(new) and not (
        permutation(old, new) or _reordered(old, new)
    )


def _reordered(old: Shape, new: Shape) -> bool:
    return bool(permutation(*(tuple(n for n in shape if n != 1) for shape in (old, new))))


def transposable(matching: Matching) -> dict[Axes, list[str]]:
    """The mismatched weights that a transpose would fit, by its axes."""
    groups: dict[Axes, list[str]] = {}
    for name in matching.mismatched:
        if name in matching.found and name not in matching.target.followers:
            old, new = shapes_of(matching, name)
            axes = permutation(old, new)
            if old == new and matching.torch and matching.torch.stored_shape(name) != old:
                axes = tuple(range(len(old)))  # it was in TensorFlow's order all along
            if axes:
                groups.setdefault(axes, []).append(name)
    return groups


def offer_transposes(matching: Matching) -> list[str]:
    return [
        (
            f"To keep the axes of {counted(len(names), 'variable')} as they are, add "
            if list(axes) == sorted(axes)
            else f"To transpose {counted(len(names), 'variable')} into shape, add "
        )
        + transpose_option(matching, names, axes)
        for axes, names in transposable(matching).items()
    ]


def layout_doubts(matching: Matching) -> Iterator[Problem]:
    """Tensors that fit their variables, and may still be in another layout."""
    orders, untouched, reshaped = dict.fromkeys(transposable(matching)), [], []
    for name, assignment in matching.assigned.items():
        steps = {step.kind: step for step in assignment.steps}
        if matching.torch and name in matching.torch.decided:
            continue
        if StepKind.TRANSPOSE in steps:
            orders[steps[StepKind.TRANSPOSE].axes] = None
        elif name in matching.target.followers:
            continue
        elif StepKind.RESHAPE not in steps:
            untouched.append(name)
        elif _reordered(*shapes_of(matching, name)):
            reshaped.append(name)
    for axes in orders:
        names = [name for name in untouched if hides(axes, shapes_of(matching, name)[0])]
        if names:
            yield Problem(
                ProblemKind.LAYOUT,
                f"{counted(len(names), 'variable', 'fits', 'fit')} either way round, and "
                f"others of this source need a transpose: {first_few(names)}.",
                f"To transpose them too, add {transpose_option(matching, names, axes)}\n"
                f"If they are right as they are, give them the axes {_text(sorted(axes))}.",
                tuple(names),
            )
    if reshaped:
        yield Problem(
            ProblemKind.LAYOUT,
            f"{counted(len(reshaped), 'variable', 'is', 'are')} reshaped to the same sizes in "
            f"another order, which scrambles the values: {first_few(reshaped)}.",
            f"Use --{matching.options.spell.flag_name('transpose')} for them.",
            tuple(reshaped),
        )


def hides(axes: Axes, shape: Shape) -> bool:
    """Whether the transpose would move values and leave the shape as it is."""
    if len(axes) != len(shape) or tuple(shape[axis] for axis in axes) != shape:
        return False
    moved = [axis for axis in axes if shape[axis] > 1]
    return moved != sorted(moved)


def transpose_option(matching: Matching, names: Sequence[str], axes: Axes) -> str:
    patterns = _by_last_segment(matching, names, axes) if len(names) > _MAX_PATTERNS else []
    patterns = patterns or [exact_pattern(n, matching.target) for n in names[:_MAX_PATTERNS]]
    # Without axes after it, a name's own "=" would be taken for the start of them.
    ending = "" if axes == (1, 0) and "=" not in "".join(patterns) else f"={_text(axes)}"
    option = matching.options.spell("transpose", *(pattern + ending for pattern in patterns))
    complete = len(names) <= _MAX_PATTERNS or patterns[0].startswith("**/")
    return option if complete else f"{option}, and so on"


def _by_last_segment(matching: Matching, names: Sequence[str], axes: Axes) -> list[str]:
    """Patterns such as `**/kernel`, if the transpose fits all that they take and none has one."""
    leaves = dict.fromkeys(name.rpartition("/")[2] for name in names)
    for name in matching.found:
        old, new = shapes_of(matching, name)
        if len(old) == len(axes) and not leaves.keys().isdisjoint(name.split("/")):
            changed = (
                name not in names and name in matching.assigned and matching.assigned[name].steps
            )
            if changed or tuple(old[axis] for axis in axes) != new:
                return []
    plain = matching.options.settings["match"] == "auto" and all(
        leaf.isidentifier() for leaf in leaves
    )
    return [f"**/{leaf}" for leaf in leaves] if plain and len(leaves) <= _MAX_PATTERNS else []


def shapes_of(matching: Matching, name: str) -> tuple[Shape, Shape]:
    return matching.source.entries[matching.found[name]].shape, matching.target.entries[name].shape


def _text(axes: Sequence[int]) -> str:
    return ",".join(map(str, axes))
