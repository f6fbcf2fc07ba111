"""Makes a `Restorer` from the values of the training flags, whichever library parsed them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

from tf1_restore.core.argument_types import Path, VarList
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS
from tf1_restore.core.plan.plan import Plan, PlanError, require_sound
from tf1_restore.core.plan.rows import Reason
from tf1_restore.core.spelling import Spelling, spelled_as
from tf1_restore.operations.arguments.command_line import further_part
from tf1_restore.operations.arguments.parts import Part
from tf1_restore.planning.checks.coverage import too_little_filled
from tf1_restore.restore_flags.mistakes import LooseWord, check_loose_words

if TYPE_CHECKING:
    from tf1_restore.session.restore.request import Request
    from tf1_restore.session.restore.restorer import Restorer


@dataclass(frozen=True)
class GivenFlags:
    """What the user gave in one set of the training flags.

    Attributes:
        spell: Says what the flags of this set are called.
        source_flag: The name of the flag that gives the source, which may be the binary's own.
        source: That flag's value.
        options: The other flags that were set, as keywords.
        loose_words: The words that followed one of the flags, and that the parser passed over.
    """

    spell: Spelling
    source_flag: str
    source: Path | None
    options: Mapping[str, Any] = field(default_factory=dict)
    loose_words: Sequence[LooseWord] = ()


def restorer_from(
    given: GivenFlags,
    defaults: Mapping[str, Any],
    *,
    choose_variables: Callable[[], VarList] | None = None,
    late_checks: Sequence[Callable[[], None]] = (),
    min_share: float = 0,
) -> Restorer:
    """Gives the `Restorer` that the flags describe. For a dry run it prints the plan and exits.

    Args:
        given: The flags, which win over `defaults`.
        defaults: The arguments of `Restorer` that the binary's code gave.
        choose_variables: As in `Request`.
        late_checks: As in `Request`.
        min_share: How much of what the filters select must be restored, without `min_coverage`.
    """
    from tf1_restore.session.restore.restorer import restorer_for  # which imports TensorFlow

    request = request_from(given, defaults)
    request, dry_run = (
        replace(request, choose_variables=choose_variables, late_checks=late_checks),
        request.dry_run,
    )
    try:
        with spelled_as(given.spell):
            restorer = restorer_for(request)
        check_loose_words(given.loose_words, restorer.plan, given.spell)
        if restorer and min_share and request.source_options.get("min_coverage") is None:
            _require_share_of_selected(restorer.plan, min_share, given.spell)
    except PlanError as error:
        if not dry_run:
            raise
        print(error.plan)
        raise SystemExit(1) from None
    if dry_run:
        print(restorer.plan)
        raise SystemExit(0)
    return restorer


def request_from(given: GivenFlags, defaults: Mapping[str, Any]) -> Request:
    """Checks the flags, and gives what they ask for. They win over the binary's `defaults`."""
    from tf1_restore.session.restore.request import Request  # which imports TensorFlow

    _require_a_source(given)
    options = dict(given.options)
    dry_run = options.pop("dry_run", False)
    further = [further_part(text) for text in options.pop("also", ())]
    # Flags apply to the first source alone, unless they are about the restore as a whole.
    own = {n: v for n, v in options.items() if n in RESTORE_OPTIONS and n != "min_coverage"}
    arguments = {**defaults, **{n: v for n, v in options.items() if n not in own}}
    parts = [Part(given.source, **own), *further] if given.source else None
    with spelled_as(given.spell):
        return replace(Request.of(parts, **arguments), is_from_flags=True, dry_run=dry_run)


def _require_a_source(given: GivenFlags) -> None:
    """Refuses options without a source: the run would start from random weights unnoticed."""
    if given.source:
        return
    for name, value in given.options.items():
        if OPTIONS[name].asks_for_something(value):
            raise UsageError(
                f"--{given.spell.flag_name(name)} is set, but --{given.source_flag} is not, so "
                "nothing would be restored. Give both, or neither."
            )


def _require_share_of_selected(plan: Plan, least: float, spell: Spelling) -> None:
    """Checks coverage without the variables that the filters leave out, since that is meant."""
    unmet = [row for row in plan.omissions if row.reason in (Reason.MISSING, Reason.MISMATCH)]
    problems = too_little_filled(replace(plan, omissions=tuple(unmet)), least, spell)
    require_sound(replace(plan, problems=tuple(problems)))
