"""Runs the way of pairing that `pair_by` names, and words what it could not do."""

from __future__ import annotations

from collections import Counter
from typing import Container, Iterator, Mapping

from tf1_restore.core.errors import Error
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.spelling import Spelling
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.pairing.by_order import keeps_its_order, pair_by_order
from tf1_restore.planning.pairing.by_structure import pair_by_structure
from tf1_restore.planning.pairing.pairs import Pairs, Request, Tie

_MAX_TIES = 3
_MAX_CANDIDATES = 4


def pair(request: Request, renamed: Mapping[str, str], findings: Findings) -> Pairs:
    """`renamed` has the tensors that the user's renames changed, each with its new name."""
    method, spell = str(findings.options.settings["pair_by"]), findings.options.spell
    if method == "order":
        pairs = pair_by_order(request)
        note = "Pairing by order is right only if both models make their layers in the same order."
        if not keeps_its_order(request.source):
            note += " The source has its names sorted, so they stand in for its order."
        findings.notes.append(note)
    else:
        lacks = [*_lack(request.source, "source", spell), *_lack(request.target, "model", spell)]
        if lacks:
            findings.problems += lacks
            return Pairs(undecided=set(request.target.entries))
        pairs = pair_by_structure(request, request.source.structure(), request.target.structure())
    _keep_what_counts(pairs, request)
    ties = [tie for tie in pairs.ties if _is_open(tie, request.wanted, pairs)]
    pairs.undecided = {name for tie in ties for name in (*tie.variables, *tie.others)}
    pairs.undecided -= {*pairs.origins, *request.anchors}
    if ties:
        findings.problems.append(_tie_problem(method, ties, pairs, renamed, findings))
    count = sum(name in request.wanted for name in pairs.origins)
    findings.rules.append(f"pair_by {method}: {counted(count, 'variable')}")
    return pairs


def _lack(catalog: Catalog, side: str, spell: Spelling) -> Iterator[Problem]:
    try:
        cause = "" if catalog.structure().layers else "No variable in it meets any data."
    except Error as error:
        cause = str(error)
    if cause:
        message = f"Pairing by structure needs the {side}'s graph. {cause}"
        fix = (
            "A Saver writes the graph as a .meta beside the checkpoint. Without one, a weaker "
            f"method is {spell('pair_by', 'order')}"
        )
        yield Problem(ProblemKind.PAIRING, message, fix)


def _keep_what_counts(pairs: Pairs, request: Request) -> None:
    """A graph may use what was never saved, and the user's renames come first."""
    source, target = request.source, request.target
    takers = Counter([*pairs.origins.values(), *request.anchors.values()])
    for variable, tensor in list(pairs.origins.items()):
        present = variable in target.entries and tensor in source.entries
        follows = variable in target.followers and tensor in source.followers
        if not present or follows or variable in request.anchors or takers[tensor] > 1:
            del pairs.origins[variable], pairs.why[variable]
    pairs.why.update(dict.fromkeys(request.anchors, "a rename leads to it"))


def _is_open(tie: Tie, wanted: Container[str], pairs: Pairs) -> bool:
    return any(name in wanted and name not in pairs.why for name in tie.variables)


def _tie_problem(
    method: str, ties: list[Tie], pairs: Pairs, renamed: Mapping[str, str], findings: Findings
) -> Problem:
    details = [
        f"{first_few(tie.variables, 3)} could take the source's "
        f"{first_few(tie.tensors, _MAX_CANDIDATES)}"
        for tie in ties[:_MAX_TIES]
    ]
    if ties[_MAX_TIES:]:
        details.append(f"and {counted(len(ties) - _MAX_TIES, 'more such group')}")
    first, spell = ties[0], findings.options.spell
    variable = next(name for name in first.variables if name in pairs.undecided)
    choices = (
        "  " + spell("rename", f"/{renamed.get(tensor, tensor)}={variable}")
        for tensor in first.tensors[:_MAX_CANDIDATES]
    )
    settles = "which anchors the layers around it" if method == "structure" else "and so on"
    return Problem(
        ProblemKind.AMBIGUOUS,
        f"Pairing by {method} cannot tell which tensors are meant:",
        "\n".join([f"Say which one {variable} takes, {settles}:", *choices]),
        tuple(sorted(pairs.undecided)),
        tuple(details),
    )
