"""The check of an export: what will be written must compute what the original does."""

from __future__ import annotations

import contextlib
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.wording import first_few
from tf1_restore.graph.nodes import TensorId
from tf1_restore.graph.passes.batch_size import open_batch_size
from tf1_restore.tools.export.original import Original, Runnable
from tf1_restore.tools.sandbox.sandbox import RunError, Sandbox


class CheckResult(NamedTuple):
    compared: bool
    sentence: str


def judge(original: Original, written: Runnable) -> CheckResult:
    """Raises if the export does not load, fails, or gives other outputs."""
    with original.sandbox(written) as sandbox:
        if original.why_not:
            return CheckResult(False, f"Not compared: {original.why_not}")
        try:
            runs = original.run(sandbox, written, original.batch.feeds)
            _require_agreement(original, written.noun, runs)
            further = "" if original.has_state else _run_again(original, sandbox, written)
        except RunError as error:
            raise Error(f"The {written.noun} fails where the original runs: {error}") from error
    noise = {str(tensor): node for tensor, node in original.noise.items() if node}
    if not noise:
        agreed = "Compared with the original on seeded inputs: the outputs agree."
        return CheckResult(True, agreed + further)
    rest = f" The other outputs agree.{further}" if len(noise) < len(original.noise) else ""
    subject = f"{first_few(list(noise))} {'are' if len(noise) > 1 else 'is'}"
    through = next(iter(noise.values()))
    return CheckResult(False, f"Not compared: {subject} random, through {through}.{rest}")


def _require_agreement(original: Original, noun: str, runs: Sequence[Sequence[np.ndarray]]) -> None:
    at_once, *later = map(original.differing, original.runs, runs)
    if at_once:
        raise Error(
            f"The {noun} gives another {at_once[0]} than the original, so nothing is written. "
            "If the graph updates variables as it runs, pin its training switch."
        )
    if any(later):
        state = original.export.updated
        raise Error(
            f"From its second run on, the {noun} gives another {later[0][0]} than the original, "
            f"which carries a state in {first_few(state, 3)}. So nothing is written. In "
            f"freeze, keep it with --keep_variables={state[0]} (Python: keep_variables=). "
            "Or name the tensor that reads it with --inputs (Python: inputs=)."
        )


def _run_again(original: Original, sandbox: Sandbox, written: Runnable) -> str:
    """Runs one example among others. Raises if even the same batch gives another result."""
    batch, first = original.batch, original.runs[0]
    is_started = not written.values  # a variable that was kept may change by right
    dependent: list[TensorId] = []
    if batch.size > 1 and _has_a_row_for_each(first, batch.size):
        with contextlib.suppress(RunError):  # the other examples may be of no valid kind
            again = original.run(sandbox, written, batch.with_other_neighbours(), is_started)
            last_rows = ([each[-1:] for each in run] for run in (first, again[0]))
            dependent = original.differing(*last_rows)
            if not dependent:
                return " An example's result is the same in a second run and in another batch."
    again = original.run(sandbox, written, batch.feeds, is_started)
    unstable = original.differing(first, again[0])
    if unstable:
        raise Error(
            f"Two runs of the {written.noun} give another {unstable[0]}, so nothing is written."
        )
    mixed = (
        f", but in {dependent[0]} an example depends on the rest of its batch" if dependent else ""
    )
    return f" Two runs agree{mixed}."


def open_the_batch_size(original: Original, values: Mapping[str, np.ndarray]) -> tuple[str, ...]:
    """Opens it in the export's graph, if each example then has the same result. Gives any note."""
    export, inputs = original.export, original.fixed_inputs
    if not inputs:
        return ()
    size = export.graph.nodes[inputs[0]].shape[0]
    if original.why_not or all(original.noise.values()):
        return (f"The batch size stays {size}, since no other could be checked.",)
    for folded_too in () if original.has_state or export.kept_ops else (False, True):
        opened = export.graph.copy()
        open_batch_size(opened, inputs, size, export.known_shape, folded_too)
        if _takes_any_batch(original, Runnable.from_values("opened graph", opened, values)):
            export.graph = opened
            return (f"The batch size was {size}, and is now open.",)
    return (f"The batch size stays {size}, since the model gives other results with another.",)


def _takes_any_batch(original: Original, model: Runnable) -> bool:
    """Whether one example alone, and seven in another order, get the original's results."""
    batch, expected = original.batch, original.runs[0]
    if not _has_a_row_for_each(expected, batch.size):
        return False
    if batch.size == 1:
        batch = batch.followed_by(batch.altered())
        expected = list(map(np.concatenate, zip(expected, original.on_other_examples)))
    try:
        with original.sandbox(model) as sandbox:
            for picked in ([batch.size - 1], [(n + 1) % batch.size for n in range(7)]):
                results = original.run(sandbox, model, batch.of_examples(picked))[0]
                differing = original.differing([each[picked] for each in expected], results)
                if differing or not _has_a_row_for_each(results, len(picked)):
                    return False
    except (RunError, Error):  # TensorFlow may find the sizes at odds as it imports
        return False
    return bool(expected)


def _has_a_row_for_each(outputs: Sequence[np.ndarray], count: int) -> bool:
    return all(np.shape(each)[:1] == (count,) for each in outputs)
