"""Compares two sources, a chunk at a time."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Iterator, Mapping

import numpy as np

from tf1_restore.core.dtypes import raw_code
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import element_count, is_float, is_number, with_settled_role
from tf1_restore.core.names import natural_key
from tf1_restore.core.options import DIFF_OPTIONS
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.results.difference import (
    Changed,
    Difference,
    Measure,
    Reshaped,
    relative_change,
)
from tf1_restore.core.wording import first_few
from tf1_restore.operations.arguments.accepting import accept_findings, select
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.operations.arguments.parts import catalog_of
from tf1_restore.operations.arguments.roles import catalog_with_roles
from tf1_restore.operations.records.recorded import Recorded
from tf1_restore.operations.streaming.progress import Meter, Progress
from tf1_restore.operations.streaming.scheduling import run_reads
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters import include_exclude
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.fixes.renames import findings_on_disjoint_names
from tf1_restore.planning.pairing.methods import rename_and_pair
from tf1_restore.storage.opening import StoredSource, open_source
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers, peak, same_bits

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import DiffKeywords

_MEASURED_WHEN_SAME = ("float16", "bfloat16", "float32", "float64")  # the others need ml_dtypes


def diff(
    old: StoredSource,
    new: StoredSource,
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    progress: Progress = None,
    **options: Unpack[DiffKeywords],
) -> Difference:
    """Compares two sources, and gives their `Difference`.

    An element differs if it moved by more than `atol + rtol * abs(old)`. NaN equals NaN. Renames
    and `pair_by` apply to the names of `old`, and filters then see those of both sides.

    Against a record, `roles` goes by the recorded roles. Of a variable that the restore filled in
    part, only that part is compared. Training state and moving averages that the run does not save
    are left out.

    Args:
        old: A path, an opened checkpoint or a dict of arrays. The path of a restore's `record`
            stands for the values that the restore gave.
        new: Another of these.
        atol: The absolute tolerance.
        rtol: The relative tolerance.
        progress: A function that is called as `progress(done, total)`, in bytes.
        **options: Options from docs/options.md.

    Example:
        >>> bool(tr.diff({"w": [1.0]}, {"w": [1.01]}, atol=0.1))
        False
    """
    if not (atol >= 0 and rtol >= 0):
        raise UsageError(f"Tolerances cannot be negative or NaN: atol={atol}, rtol={rtol}.")
    parsed = parse_options(options, DIFF_OPTIONS)
    first, second = map(_opened, (old, new))
    findings, by_names = Findings(parsed), parsed.settings["pair_by"] == "names"
    # A record has the names of variables, which an object-based checkpoint keeps beside its keys.
    by_keys = by_names and not any(isinstance(x, Recorded) for x in (first, second))
    before, after = (catalog_with_roles(x) if by_keys else catalog_of(x) for x in (first, second))
    own_names = {name: name for name in after.entries}
    renamed, _ = rename_and_pair(before, include_exclude.select(after, parsed), own_names, findings)
    origins = renamed.origin
    accept_findings(first.label, findings)
    both = _together(before, after, origins)
    added: list[str] = []
    removed: list[str] = []
    fresh: list[str] = []
    reshaped, pairs, measures = [], [], {}
    for name in sorted(select("the two sources", both, parsed), key=natural_key):
        old_name = origins.get(name)
        key = after.keys[name] if name in after.entries else before.keys[origins[name]]
        shape = both.entries[name].shape
        holder = second if old_name is None else first
        is_state = both.classified[name].role not in PARAMETERS
        if isinstance(holder, Recorded) and is_state and not (old_name and name in after.entries):
            continue  # a trainer's Saver may hold the weights alone
        measures[key] = Measure(both.classified[name].role, element_count(shape))
        if old_name is None:
            (fresh if isinstance(first, Recorded) else added).append(key)
        elif name not in after.entries:
            (fresh if isinstance(second, Recorded) else removed).append(key)
        elif before.entries[old_name].shape != shape:
            reshaped.append(Reshaped(key, before.entries[old_name].shape, shape))
        else:
            pairs.append(_Pair(first, before.keys[old_name], second, key))
    if fresh and len(fresh) == len(measures):
        raise UsageError(
            f"The restore gave no value to {first_few(fresh)}, so nothing can be compared. Widen "
            "the filters, or compare with the run's first checkpoint."
        )
    if by_names and not parsed.renames:
        accept_findings(first.label, findings_on_disjoint_names(before, after, parsed))
    keys = {pair.old_key: pair.name for pair in pairs}
    if isinstance(first, Recorded):
        first.open_for(keys, second)
    if isinstance(second, Recorded):
        second.open_for({name: old_key for old_key, name in keys.items()}, first)
    meter = Meter(progress, sum(pair.size for pair in pairs))
    changed, same = [], []
    results = {}
    for number, result in run_reads(
        lambda n: pairs[n].compare(atol, rtol), [p.sides for p in pairs]
    ):
        meter.add(pairs[number].size)
        results[number] = result
    for number, pair in enumerate(pairs):
        result = results[number]
        moved = pair.moved if result else 0.0
        if is_float(second.index[pair.name].dtype):
            measures[pair.name] = measures[pair.name]._replace(base=pair.base, moved=moved)
        if result:
            changed.append(result)
        else:
            same.append(pair.name)
    lists = tuple(added), tuple(removed), tuple(reshaped), tuple(changed), tuple(same)
    return Difference(*lists, tuple(fresh), measures=measures)


def _opened(source: StoredSource) -> Source:
    return Recorded.at(source) or open_source(source)


def _together(before: Catalog, after: Catalog, origins: Mapping[str, str]) -> Catalog:
    """The second side's entries win, but a role that only the first has settled stays."""
    entries = {name: before.entries[old] for name, old in origins.items()}
    for name, entry in after.entries.items():
        role = entry.hints.settled_role or entries.get(name, entry).hints.settled_role
        entries[name] = with_settled_role(entry, role) if role else entry
    return Catalog(entries)


class _Pair:
    def __init__(self, first: Source, old_key: str, second: Source, name: str) -> None:
        self.sides = ((first, old_key), (second, name))
        self._old, self._new = first.index[old_key].dtype, second.index[name].dtype
        self._elements = element_count(second.index[name].shape)
        self.old_key, self.name, self.size = old_key, name, second.byte_size(name)
        self.base = self.moved = 0.0  # the norms of the old values and of the change

    def compare(self, atol: float, rtol: float) -> Changed | None:
        retyped = self._old != self._new
        count, largest, relative = self._elements, None, None
        if not retyped and self._identical():
            return None
        if is_number(self._old) and is_number(self._new):
            count, largest, relative = self._measure(atol, rtol)
        elif self._old == self._new == "string":
            count = sum(int((a != b).sum()) for a, b in self._chunks())
        if not (count or retyped):
            return None
        return Changed(self.name, self._old, self._new, count, self._elements, largest, relative)

    def _chunks(self) -> Iterator[tuple[np.ndarray, ...]]:
        # zip would stop at the first stream's end, before the second has verified itself.
        return itertools.zip_longest(*(source.chunks(key) for source, key in self.sides))

    def _identical(self) -> bool:
        if raw_code(self._old):
            for old_chunk, new_chunk in self._chunks():
                if not same_bits(old_chunk, new_chunk):
                    return False
                if self._old in _MEASURED_WHEN_SAME:
                    self.base = math.hypot(self.base, _norm(numbers(old_chunk, self._old)))
            return True
        old, new = (_undecoded(source, key) for source, key in self.sides)
        return old == new

    def _measure(self, atol: float, rtol: float) -> tuple[int, float, float]:
        count, largest, moved, base = 0, 0.0, 0.0, 0.0
        with np.errstate(all="ignore"):
            for raw_old, raw_new in self._chunks():
                old, new = numbers(raw_old, self._old), numbers(raw_new, self._new)
                change, differs = _change(old, new)
                if atol or rtol:
                    limit = atol + rtol * np.abs(old.astype(np.result_type(old, np.float32)))
                    differs = (change > limit) | ~np.isfinite(change)
                count += int(np.count_nonzero(differs))
                largest = float(np.maximum(largest, peak(change)))
                moved, base = math.hypot(moved, _norm(change)), math.hypot(base, _norm(old))
        # The norms pass over NaN, but a value that became NaN has not stayed put.
        self.base, self.moved = base, math.nan if math.isnan(largest) else moved
        return count, largest, relative_change(self.moved, base)


def _undecoded(source: Source, key: str) -> bytes:
    pieces = source.pieces(key)
    if not pieces:
        source.decodable(key)
    return b"".join(run for piece in pieces for run in source.stored_bytes(piece))


def _change(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each element moved, and whether it did."""
    differs = old != new
    if old.dtype == new.dtype == np.float32:
        change = new - old
        np.abs(change, out=change)
        if math.isfinite(peak(change)):
            return change, differs
    elif old.dtype == new.dtype and old.dtype.kind in "iu":
        # float64 cannot tell large neighbours apart; unsigned subtraction is exact.
        high, low = (pick(old, new).astype(np.uint64) for pick in (np.maximum, np.minimum))
        return (high - low).astype(np.float64), differs
    differs &= ~(np.isnan(old) & np.isnan(new))
    wide = np.result_type(old, new, np.float64)
    return np.where(differs, np.abs(new.astype(wide) - old.astype(wide)), 0.0), differs


def _norm(values: np.ndarray) -> float:
    if values.dtype in (np.float16, np.float32):
        values = values.astype(np.float32, copy=False)
        with np.errstate(all="ignore"):
            square = float(np.einsum("i,i", values, values))
        if 1e-25 < square < 1e35:
            return math.sqrt(square)
    sizes = np.abs(values.astype(np.result_type(values, np.float64)))
    sizes = sizes[~np.isnan(sizes)]
    scale = peak(sizes)
    return scale * math.sqrt(np.square(sizes / scale).sum()) if 0 < scale < math.inf else scale
