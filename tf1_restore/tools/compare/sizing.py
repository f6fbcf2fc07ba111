"""Finds sizes for the open axes of the inputs at which both models run."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple, Sized

from tf1_restore.tools.compare.inputs import Feeds, Inputs
from tf1_restore.tools.compare.layer_pairs import SIDES, SOURCE
from tf1_restore.tools.compare.models.making_up import Sizes
from tf1_restore.tools.compare.running import Run

_USUAL = [
    *(Sizes(2, side) for side in (32, 28, 64)),
    *(Sizes(3, 3), Sizes(1, 224), Sizes(1, 299), Sizes(2, 96), Sizes(1, 128), Sizes(1, 256)),
    *(Sizes(2, 32, length=1), Sizes(1, 1)),
]
# A dense layer behind a flatten takes one size alone, which nothing in the graph states.
_SWEEP = [Sizes(2, side) for side in range(2, 129)]
SIZE_BOUND_OPS = ("MatMul", "Reshape")


class SizeTrial(NamedTuple):
    sizes: Sizes
    leader: int  # the side whose shapes count where they conflict


def find_trial(
    inputs: Inputs, attempt: Callable[[int, SizeTrial, Feeds], Run]
) -> tuple[SizeTrial, list[Run | None]]:
    """With each side's run, if it did not fail. At worst, the first that suits the source."""
    fallback: tuple[SizeTrial, list[Run | None]] | None = None
    complaints: set[str] = set()
    first = SOURCE  # the side that failed last runs first
    for trial, feeds in trials(inputs, complaints):
        runs: list[Run | None] = [None, None]
        for side in (first, 1 - first):
            run = attempt(side, trial, feeds)
            if run.failure:
                first = side
                complaints.update([run.failure.message] if run.failure.op in SIZE_BOUND_OPS else [])
                break
            runs[side] = run
        else:
            return trial, runs
        if runs[SOURCE] and not fallback:
            fallback = trial, runs
    return fallback or (SizeTrial(_USUAL[0], SOURCE), [None, None])


def trials(inputs: Inputs, complaints: Sized) -> Iterator[tuple[SizeTrial, Feeds]]:
    """No two alike. `complaints` grows meanwhile, by the messages of failures that sizes cause."""
    seen = set()
    for trial in _candidates(complaints):
        feeds = inputs.feeds(*trial)
        key = tuple((v.shape, str(v.flat[:1])) for each in feeds for v in each.values())
        if key not in seen:
            seen.add(key)
            yield trial, feeds


def _candidates(complaints: Sized) -> Iterator[SizeTrial]:
    yield from (SizeTrial(sizes, leader) for sizes in _USUAL for leader in SIDES)
    if len(complaints) > 1:  # they depend on the size
        yield from (SizeTrial(sizes, SOURCE) for sizes in _SWEEP)
