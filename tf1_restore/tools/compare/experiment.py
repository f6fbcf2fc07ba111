"""Runs both models, and measures the error at each pair of tensors.

The source runs freely. In the target, each paired tensor is measured and then replaced by the
source's value: it is *fed*. So each error is that of one region alone.
"""

from __future__ import annotations

import zlib
from typing import Container, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.index import Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.nodes import TensorId
from tf1_restore.tools.compare.matching.correspondence import Correspondence
from tf1_restore.tools.compare.matching.inputs import Feeds
from tf1_restore.tools.compare.matching.tensors import Place, TensorPair
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET, Region
from tf1_restore.tools.compare.running import Run, Runner
from tf1_restore.tools.sandbox import closeness, made_up
from tf1_restore.tools.sandbox.closeness import Match
from tf1_restore.tools.sandbox.sandbox import Watcher, keep_values
from tf1_restore.tools.sandbox.sizes import USUAL_SIZES, Sizes, SizeSearch

# An error counts as rounding up to this many times what rounding the inputs does to the source.
_NOISE_FACTOR = 10


class Measurement(NamedTuple):
    """One run of the target, held against the source's."""

    run: Run
    matches: dict[TensorPair, Match]
    shapes: dict[TensorPair, Shape]  # the target's own
    reordered: set[TensorPair]  # the same values, in another order


class _InputSizes(NamedTuple):
    sizes: Sizes
    leader: int  # the side whose shapes count where they conflict


class Experiment:
    """Finds inputs on which both models run, and then measures as often as it is asked to.

    Attributes:
        source: The source's run.
        first: The first measurement of the target, with every pair fed.
        limits: The largest error that counts as agreement, at each pair.
        random: For each side, the tensors that change from run to run, each with its random op.
    """

    def __init__(self, both: Correspondence, runners: Sequence[Runner]) -> None:
        self.both, self._runners = both, runners
        self.limits = {pair: self.tolerance(pair.tensors, pair.regions) for pair in both.pairs.all}
        self._sizes, runs = self._find_sizes()
        self._feeds = both.inputs.feeds(*self._sizes)
        self.source = runs.get(SOURCE) or self._run_source(self._sizes.sizes, self._feeds)
        # Where nothing of the source was missed, the target has already run from end to end.
        self._unfed = None if self.source.missed or self._withheld() else runs.get(TARGET)
        self.first = self.measure()
        self.random = [
            self._random_tensors(SOURCE, self.source.values),
            self._random_tensors(TARGET, self.first.run.values),
        ]
        if any(
            self.first.matches[p].error < self.limits[p] ** 0.5 for p in self.mismatches(self.first)
        ):
            self._allow_for_rounding()

    def measure(self, unfed: Container[TensorPair] = ()) -> Measurement:
        """At the `unfed` pairs, the target goes on with its own value."""
        matches: dict[TensorPair, Match] = {}
        shapes, reordered = {}, set()

        def watch(tensor: TensorId, own: np.ndarray) -> np.ndarray:
            pair, expected = self.both.pairs.at[TARGET].get(tensor), self._expected(tensor)
            if pair is None or expected is None:
                return own
            found = matches[pair] = self._match(pair, expected, own)
            limit, shapes[pair] = self.limits[pair], own.shape
            if found.error > limit and closeness.is_reordering(expected, own, limit):
                reordered.add(pair)
            return own if pair in unfed else _in_place_of(own, expected, found)

        return Measurement(self._run_target(watch), matches, shapes, reordered)

    def mismatches(self, measurement: Measurement) -> set[TensorPair]:
        """The pairs whose error is over their limit, and that are random on neither side."""
        return {
            pair
            for pair, found in measurement.matches.items()
            if found.error > self.limits[pair]
            if not any(tensor in each for tensor, each in zip(pair.tensors, self.random))
        }

    def from_end_to_end(self) -> Run:
        """A run of the target in which nothing is fed."""
        return self._unfed or self._run_target(keep_values)

    def stretch_inputs(self, factor: float) -> None:
        """From now on, made-up floats are spread that many times wider."""
        self._feeds = self.both.inputs.feeds(*self._sizes, factor)
        self.source = self._run_source(self._sizes.sizes, self._feeds)

    def tolerance(self, tensors: Sequence[TensorId], regions: Sequence[Region]) -> float:
        """The error that the dtypes on the way to two tensors explain."""
        models = self.both.models
        inputs = [models[s].dtype(each) for s in SIDES for each in regions[s].inputs]
        nodes = [node for region in regions for node in region.nodes]
        own = [closeness.tolerance(models[s].dtype(tensors[s]), nodes) for s in SIDES]
        return max(*own, *map(closeness.tolerance, inputs)) if any(own) else 0.0

    def _find_sizes(self) -> tuple[_InputSizes, dict[int, Run]]:
        """Sizes at which both run, or else the first at which the source does, with the runs."""
        search, fallback = SizeSearch(), None
        first = SOURCE  # the side that failed last runs first
        for each in (_InputSizes(sizes, leader) for sizes in search for leader in SIDES):
            feeds, runs = self.both.inputs.feeds(*each), {}
            if not search.is_new(value for side in feeds for value in side.values()):
                continue
            for side in (first, 1 - first):
                run = self._try(side, each.sizes, feeds)
                if run.failure:
                    search.note(run.failure)
                    first = side
                    break
                runs[side] = run
            else:
                return each, runs
            if SOURCE in runs and not fallback:
                fallback = each, runs
        return fallback or (_InputSizes(USUAL_SIZES[0], SOURCE), {})

    def _try(self, side: int, sizes: Sizes, feeds: Feeds) -> Run:
        if side == SOURCE:
            return self._run_source(sizes, feeds, gives_up=True)
        return self._runners[TARGET].run(
            feeds[TARGET], withheld=self._out_of_scope(), gives_up=True
        )

    def _run_source(self, sizes: Sizes, feeds: Feeds, gives_up: bool = False) -> Run:
        model = self.both.models[SOURCE]

        def make_up(tensor: TensorId) -> np.ndarray | None:
            """A value for the input of a layer that the data cannot reach."""
            pair = self.both.pairs.at[SOURCE].get(tensor)
            shape = made_up.shape_for(model, tensor) if pair and pair.place == Place.ENTRY else None
            if not shape:
                return None
            return made_up.make_up(model, tensor, shape, sizes, 0, made_up.id_limit(model, tensor))

        return self._runners[SOURCE].run(feeds[SOURCE], substitute=make_up, gives_up=gives_up)

    def _run_target(self, watcher: Watcher) -> Run:
        return self._runners[TARGET].run(
            self._feeds[TARGET], watcher, self._expected, self._withheld()
        )

    def _expected(self, tensor: TensorId) -> np.ndarray | None:
        """The source's value for a tensor of the target."""
        pair = self.both.pairs.at[TARGET].get(tensor)
        return self.source.values.get(pair.tensors[SOURCE]) if pair else None

    def _out_of_scope(self) -> set[TensorId]:
        return self.both.pairs.at[TARGET].keys() - {p.tensors[TARGET] for p in self.both.in_scope}

    def _withheld(self) -> set[TensorId]:
        """The target's tensors that are not computed, as nothing could be held against them."""
        missed = (pair for pair in self.both.in_scope if pair.tensors[SOURCE] in self.source.missed)
        return self._out_of_scope() | {pair.tensors[TARGET] for pair in missed}

    def _match(self, pair: TensorPair, expected: np.ndarray, own: np.ndarray) -> Match:
        """If it misses its own counterpart, that of another application of the layer may fit."""
        limit = self.limits[pair]
        found = closeness.match(expected, own, limit)
        if found.error <= limit:
            return found
        others = (
            self.source.values.get(each.tensors[SOURCE]) for each in pair.alike if each is not pair
        )
        matches = (closeness.match(other, own, limit) for other in others if other is not None)
        return next((each for each in matches if each.error <= limit), found)

    def _allow_for_rounding(self) -> None:
        """Raises the limits where values cancel, as under a large mean, and so magnify rounding.

        Each rises to ten times what rounding its inputs does to the source's layer, but never above
        the square root of the tolerance.
        """
        random, pairs = np.random.RandomState(0), self.both.pairs.at[SOURCE]

        def jittered(value: np.ndarray) -> np.ndarray:
            if value.dtype.kind != "f" or not value.ndim:
                return value
            step = np.finfo(np.float32 if value.dtype == np.float64 else value.dtype).eps
            signs = random.randint(2, size=value.shape, dtype=np.int8) * 2 - 1
            return np.asarray(value + value * signs * step, value.dtype)

        def watch(tensor: TensorId, own: np.ndarray) -> np.ndarray:
            before = self.source.values.get(tensor)
            if tensor not in pairs or before is None or before.shape != own.shape:
                return own
            limit = self.limits[pairs[tensor]]
            noise = _NOISE_FACTOR * closeness.error_between(before, own)
            self.limits[pairs[tensor]] = max(limit, min(noise, limit**0.5))
            return jittered(before)

        feeds = {tensor: jittered(value) for tensor, value in self._feeds[SOURCE].items()}
        self._runners[SOURCE].run(feeds, watch, self.source.values.get)

    def _random_tensors(
        self, side: int, steady: Mapping[TensorId, np.ndarray]
    ) -> dict[TensorId, str]:
        """Runs twice with the pairs held at `steady`, since noise of strength 0 changes nothing."""
        runner, paired = self._runners[side], self.both.pairs.at[side]
        drawn: dict[TensorId, str] = {}  # what a random op leads to, through no pair
        for tensor, needs in runner.needs.items():
            nodes = runner.model.region(tensor, runner.needs).nodes
            ops = [node.name for node in nodes if node.op in op_kinds.RANDOM]
            ops += [drawn[each] for each in needs.starts if each in drawn and each not in paired]
            if ops:
                drawn[tensor] = ops[0]
        checksums: dict[TensorId, set[int]] = {}

        def watch(tensor: TensorId, own: np.ndarray) -> np.ndarray:
            if tensor in drawn:
                checksums.setdefault(tensor, set()).add(zlib.crc32(own.tobytes()))
            return steady.get(tensor, own) if tensor in paired else own

        for _ in range(2 if drawn else 0):
            runner.run(
                self._feeds[side], watch, steady.get, self._withheld() if side == TARGET else ()
            )
        found: dict[TensorId, str] = {}
        for tensor, op in drawn.items():
            # What follows a random tensor is random, though argmax(logits + noise) seldom changes.
            follows = any(
                each in found and each not in paired for each in runner.needs[tensor].starts
            )
            if follows or len(checksums.get(tensor, ())) > 1:
                found[tensor] = op
        return found


def _in_place_of(own: np.ndarray, expected: np.ndarray, found: Match) -> np.ndarray:
    """What the target is fed. After another padding or stride, that has the source's size."""
    if found.value is not None:
        return found.value
    fits = expected.ndim == own.ndim and expected.shape[-1:] == own.shape[-1:]
    return expected if fits else own
