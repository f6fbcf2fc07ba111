"""Runs both models, and measures each cut with the source's values fed in at the cuts before it."""

from __future__ import annotations

import zlib
from typing import Container, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.index import Shape, is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare import closeness
from tf1_restore.tools.compare.closeness import Match
from tf1_restore.tools.compare.correspondence import Correspondence
from tf1_restore.tools.compare.cuts import Cut, Place
from tf1_restore.tools.compare.inputs import Feeds
from tf1_restore.tools.compare.layer_pairs import SIDES, SOURCE, TARGET
from tf1_restore.tools.compare.models import making_up
from tf1_restore.tools.compare.models.model import Region
from tf1_restore.tools.compare.models.probing import Watcher
from tf1_restore.tools.compare.running import Run, Runner
from tf1_restore.tools.compare.sizing import SizeTrial, find_trial

# An error counts as rounding up to this many times what rounding the inputs does to the source.
_NOISE_FACTOR = 10


class Measured(NamedTuple):
    run: Run  # of the target
    matches: dict[Cut, Match]
    shapes: dict[Cut, Shape]  # the target's own
    reordered: set[Cut]  # the same values, in another order


class Experiment:
    def __init__(self, both: Correspondence, runners: Sequence[Runner]) -> None:
        self.both, self._runners = both, runners
        self.limits = {cut: self.tolerance(cut.regions, cut.refs) for cut in both.cuts.all}
        self._trial, runs = find_trial(both.inputs, self._attempt)
        self._feeds = both.inputs.feeds(*self._trial)
        self.source = runs[SOURCE] or self._run_source(self._trial, self._feeds)
        # Where nothing of the source was missed, the target has already run from end to end.
        self._free = None if self.source.missed or self._withheld() else runs[TARGET]

    def stretch_inputs(self, factor: float) -> None:
        self._feeds = self.both.inputs.feeds(*self._trial, factor)
        self.source = self._run_source(self._trial, self._feeds)

    def tolerance(self, regions: Sequence[Region], refs: Sequence[Ref]) -> float:
        types = (node.attribute(k) for r in regions for node in r.nodes for k in ("T", "DstT"))
        own = [self.both.models[side].dtype(refs[side]) for side in SIDES]
        if not any(map(is_float, own)):
            return 0.0
        inputs = (self.both.models[s].dtype(ref) for s in SIDES for ref in regions[s].inputs)
        return closeness.tolerance([*own, *inputs, *(t for t in types if isinstance(t, str))])

    def from_end_to_end(self) -> Run:
        return self._free or self._run_target(lambda ref, value: value)

    def measure(self, released: Container[Cut] = ()) -> Measured:
        """At a released cut, the target goes on with its own value."""
        matches: dict[Cut, Match] = {}
        shapes, reordered = {}, set()

        def watch(ref: Ref, own: np.ndarray) -> np.ndarray:
            cut = self.both.cuts.at[TARGET].get(ref)
            expected = self.source.values.get(cut.refs[SOURCE]) if cut else None
            if cut is None or expected is None:
                return own
            found = matches[cut] = self._match(cut, expected, own)
            limit, shapes[cut] = self.limits[cut], own.shape
            if found.error > limit and closeness.is_reordering(expected, own, limit):
                reordered.add(cut)
            return own if cut in released else _in_place_of(own, expected, found)

        return Measured(self._run_target(watch), matches, shapes, reordered)

    def allow_for_rounding(self) -> None:
        """Where values cancel, as under a large mean, rounding alone exceeds the tolerance.

        So each limit rises to ten times what rounding its inputs does to the source's layer, but
        never above the square root of the tolerance.
        """
        random, cuts = np.random.RandomState(0), self.both.cuts.at[SOURCE]

        def jittered(value: np.ndarray) -> np.ndarray:
            if value.dtype.kind != "f" or not value.ndim:
                return value
            step = np.finfo(np.float32 if value.dtype == np.float64 else value.dtype).eps
            signs = random.randint(2, size=value.shape, dtype=np.int8) * 2 - 1
            return np.asarray(value + value * signs * step, value.dtype)

        def watch(ref: Ref, own: np.ndarray) -> np.ndarray:
            before = self.source.values.get(ref)
            if ref not in cuts or before is None or before.shape != own.shape:
                return own
            limit = self.limits[cuts[ref]]
            noise = _NOISE_FACTOR * closeness.error_between(before, own)
            self.limits[cuts[ref]] = max(limit, min(noise, limit**0.5))
            return jittered(before)

        feeds = {ref: jittered(value) for ref, value in self._feeds[SOURCE].items()}
        self._runners[SOURCE].run(feeds, watch, self.source.values.get)

    def random_tensors(self, side: int, steady: Mapping[Ref, np.ndarray]) -> dict[Ref, str]:
        """Each with a random op that leads to it. Noise of the strength 0 changes nothing."""
        runner, cuts = self._runners[side], self.both.cuts.at[side]
        drawing: dict[Ref, str] = {}
        for ref, needs in runner.needs.items():
            nodes = runner.model.region(ref, runner.needs).nodes
            ops = [node.name for node in nodes if op_kinds.RANDOM.match(node.op)]
            ops += [drawing[each] for each in needs.starts if each in drawing and each not in cuts]
            if ops:
                drawing[ref] = ops[0]
        sums: dict[Ref, set[int]] = {}

        def watch(ref: Ref, own: np.ndarray) -> np.ndarray:
            if ref in drawing:
                sums.setdefault(ref, set()).add(zlib.crc32(own.tobytes()))
            return steady.get(ref, own) if ref in cuts else own

        withheld = self._withheld() if side == TARGET else ()
        for _ in range(2 if drawing else 0):
            runner.run(self._feeds[side], watch, steady.get, withheld)
        found: dict[Ref, str] = {}
        for ref, name in drawing.items():  # argmax(logits + a little noise) seldom changes
            starts = (each for each in runner.needs[ref].starts if each not in cuts)
            if len(sums.get(ref, ())) > 1 or any(each in found for each in starts):
                found[ref] = name
        return found

    def _match(self, cut: Cut, expected: np.ndarray, own: np.ndarray) -> Match:
        limit, values = self.limits[cut], self.source.values
        found = closeness.match(expected, own, limit)
        others = (
            values[o.refs[SOURCE]] for o in cut.alike if o is not cut and o.refs[SOURCE] in values
        )
        rivals = (closeness.match(other, own, limit) for other in others if found.error > limit)
        return next((each for each in rivals if each.error <= limit), found)

    def _attempt(self, side: int, trial: SizeTrial, feeds: Feeds) -> Run:
        if side == SOURCE:
            return self._run_source(trial, feeds, persist=False)
        withheld = self._out_of_scope()
        return self._runners[TARGET].run(feeds[TARGET], withheld=withheld, persist=False)

    def _run_source(self, trial: SizeTrial, feeds: Feeds, persist: bool = True) -> Run:
        model = self.both.models[SOURCE]

        def made_up(ref: Ref) -> np.ndarray | None:
            """For the input of a layer that the data cannot reach."""
            cut = self.both.cuts.at[SOURCE].get(ref)
            shape = making_up.shape_for(model, ref) if cut and cut.place == Place.ENTRY else None
            if not shape:
                return None
            random, ids = np.random.RandomState(0), making_up.id_limit(model, ref)
            shape = making_up.filled(shape, trial.sizes)
            return making_up.make_up(model, ref, shape, trial.sizes, random, ids)

        return self._runners[SOURCE].run(feeds[SOURCE], substitute=made_up, persist=persist)

    def _run_target(self, watcher: Watcher) -> Run:
        def expected(ref: Ref) -> np.ndarray | None:
            cut = self.both.cuts.at[TARGET].get(ref)
            return self.source.values.get(cut.refs[SOURCE]) if cut else None

        return self._runners[TARGET].run(self._feeds[TARGET], watcher, expected, self._withheld())

    def _out_of_scope(self) -> set[Ref]:
        return self.both.cuts.at[TARGET].keys() - {cut.refs[TARGET] for cut in self.both.in_scope}

    def _withheld(self) -> set[Ref]:
        missed = (c for c in self.both.in_scope if c.refs[SOURCE] in self.source.missed)
        return self._out_of_scope() | {cut.refs[TARGET] for cut in missed}


def _in_place_of(own: np.ndarray, expected: np.ndarray, found: Match) -> np.ndarray:
    """After another padding or stride, the next layer still takes the source's size."""
    if found.value is not None:
        return found.value
    fits = expected.ndim == own.ndim and expected.shape[-1:] == own.shape[-1:]
    return expected if fits else own
