"""Gives a source's tensors the target's names: by the user's rules, and then by `pair_by`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Iterator, Mapping

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.core.wording import counted, first_few, printable
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.include_exclude import Selection
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.layouts.names import TensorFlowNames
from tf1_restore.planning.options import Options
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.by_order import keeps_its_order, pair_by_order
from tf1_restore.planning.pairing.by_structure import pair_by_structure
from tf1_restore.planning.pairing.pairs import Pairs, Request
from tf1_restore.planning.renames.new_names import RenamedSource, apply_pairs, apply_rules, settle

_MAX_TIES = 3
_MAX_CANDIDATES = 4


def rename_and_pair(
    source: Catalog,
    selection: Selection,
    asks_for: Mapping[str, str],
    findings: Findings,
    *,
    same_graph: bool = False,
) -> tuple[RenamedSource, Pairs]:
    """Renames the source, so that each tensor has the name that its variable asks for.

    Args:
        selection: The target, and what the filters take of it.
        asks_for: Each of the target's variables, with the name that it looks up.
        same_graph: Whether the source is the target's own session.
    """
    target, settings, names = selection.catalog, findings.options.settings, set(asks_for.values())
    torch = None
    if settings["layout"] == "torch":
        shapes = {asks_for[name]: target.shape(name) for name in target.leaders}
        torch = TensorFlowNames(source.entries, shapes)
    proposed, pairs = apply_rules(source, findings, names, torch), Pairs()
    if settings["pair_by"] != "names":
        by_rules = proposed.by_rules()
        request = Request(
            source,
            target,
            wanted={name for name in selection.taken() if target.role(name) not in TRAINING_STATE},
            anchors=_anchors(source, target, asks_for, by_rules),
            same_graph=same_graph,
            from_torch={old: new.name for old, new in proposed.new.items()} if torch else None,
        )
        pairs = _pair(request, by_rules, findings)
        proposed = apply_pairs(proposed, {old: asks_for[n] for n, old in pairs.origins.items()})
    return settle(proposed, findings, names), pairs


def _anchors(
    source: Catalog, target: Catalog, asks_for: Mapping[str, str], by_rules: Mapping[str, str]
) -> dict[str, str]:
    """Finds the variables that the user paired by hand: by a rename, or by listing them by key."""
    origins = {new: old for old, new in by_rules.items()}
    origins.update({k: k for name, k in asks_for.items() if k != name and k in source.entries})
    return {name: origins[asks_for[name]] for name in target.leaders if asks_for[name] in origins}


def _pair(request: Request, by_rules: Mapping[str, str], findings: Findings) -> Pairs:
    """Runs the method that `pair_by` names, and reports what it did and could not do."""
    source, target, options = request.source, request.target, findings.options
    method = options.settings["pair_by"]
    if method == "order":
        pairs = pair_by_order(request)
        note = "Pairing by order is right only if both models make their layers in the same order."
        if not keeps_its_order(source):
            note += " The source has its names sorted, so they stand in for its order."
        findings.notes.append(note)
    else:
        lacks = [
            *_lacks_a_graph(source, "source", options),
            *_lacks_a_graph(target, "model", options),
        ]
        if lacks:
            findings.problems += lacks
            return Pairs(undecided=target.entries.keys())
        pairs = pair_by_structure(request, source.structure(), target.structure())
        swapped = source.swapped_averages()  # the graph goes by keys, and the later steps by names
        chosen = {
            n: c._replace(tensor=swapped.get(c.tensor, c.tensor)) for n, c in pairs.chosen.items()
        }
        pairs = replace(pairs, chosen=chosen)
    pairs = _usable(pairs, request)
    if pairs.ties:
        findings.problems.append(_tie_problem(pairs, by_rules, options))
    count = sum(name in request.wanted for name in pairs.chosen)
    findings.rules.append(f"pair_by {method}: {counted(count, 'variable')}")
    return pairs


def why_no_structure(catalog: Catalog) -> str:
    """Says why one side cannot be paired by structure. It is empty if it can."""
    cause = catalog.why_no_graph()
    if not cause and not catalog.structure().layers:
        return "No variable in it meets any data."
    return cause


def _lacks_a_graph(catalog: Catalog, side: str, options: Options) -> Iterator[Problem]:
    cause = why_no_structure(catalog)
    if cause:
        message = f"Pairing by structure needs the {side}'s graph. {cause}"
        fix = (
            "A Saver writes the graph as a .meta beside the checkpoint. Without one, a weaker "
            f"method is {options.spell('pair_by', 'order')}"
        )
        yield Problem(ProblemKind.PAIRING, message, fix)


def _usable(pairs: Pairs, request: Request) -> Pairs:
    """Keeps the choices and ties that matter, and works out which variables are left open.

    A graph may use what was never saved, a follower goes with its weight, and anchors come first.
    """
    source, target, anchors = request.source, request.target, request.anchors
    takers = Counter([*pairs.origins.values(), *anchors.values()])
    chosen = {
        name: choice
        for name, choice in pairs.chosen.items()
        if name in target.entries and choice.tensor in source.entries
        if not (name in target.followers and choice.tensor in source.followers)
        if name not in anchors and takers[choice.tensor] == 1
    }
    settled = {*chosen, *anchors}
    ties = [
        tie
        for tie in pairs.ties
        if any(name in request.wanted and name not in settled for name in tie.variables)
    ]
    unpaired = pairs.considered - settled - target.followers.keys()
    if unpaired:
        automatic = AutomaticNames((*source.leaders, *target.leaders))
        unpaired = {name for name in unpaired if name in automatic}
    return replace(
        pairs,
        chosen=chosen,
        ties=ties,
        anchored=anchors.keys(),
        undecided={name for tie in ties for name in (*tie.variables, *tie.others)} - settled,
        unpaired=unpaired,
    )


def _tie_problem(pairs: Pairs, by_rules: Mapping[str, str], options: Options) -> Problem:
    """Lists the ties, and offers a rename for each way to settle the first."""
    method, ties = options.settings["pair_by"], pairs.ties
    details = [
        f"{first_few(tie.variables, 3)} could take the source's "
        f"{first_few(tie.tensors, _MAX_CANDIDATES)}"
        for tie in ties[:_MAX_TIES]
    ]
    if len(ties) > _MAX_TIES:
        details.append(f"and {counted(len(ties) - _MAX_TIES, 'more such group')}")
    variable = next(name for name in ties[0].variables if name in pairs.undecided)
    choices = (
        "  " + options.spell("rename", f"/{by_rules.get(tensor, tensor)}={variable}")
        for tensor in ties[0].tensors[:_MAX_CANDIDATES]
    )
    settles = "which anchors the layers around it" if method == "structure" else "and so on"
    has_no_order = method == "order" and len(ties[0].variables) == len(ties[0].tensors)
    cause = ", as Keras does not record their order" if has_no_order else ""
    return Problem(
        ProblemKind.AMBIGUOUS,
        f"Pairing by {method} cannot tell which tensors are meant{cause}:",
        "\n".join([f"Say which one {printable(variable)} takes, {settles}:", *choices]),
        tuple(sorted(pairs.undecided)),
        tuple(details),
    )
