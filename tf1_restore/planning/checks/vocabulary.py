"""Finds tokens that two vocabularies would share, but for a count or a space on their lines."""

from __future__ import annotations

import re
from typing import Sequence

from tf1_restore.core.plan.rows import ProblemKind
from tf1_restore.core.wording import counted
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.options import ShapeRule

_UNSEEN = " \t\r\ufeff"
_WITH_A_COUNT = re.compile(r"(.+)[ \t,;][-+.\de]*\d")


def check_vocabularies(rule: ShapeRule, findings: Findings) -> None:
    old, new = _tokens(rule.old_tokens), _tokens(rule.new_tokens)
    lost = [(old[token], line) for token, line in new.items() if old.get(token, line) != line]
    if lost:
        findings.unmatched(
            f"In the vocabularies of {rule.pattern.text!r}, {counted(len(lost), 'token')} would "
            f"start fresh because of a count or a space, as {lost[0][1]!r} is not {lost[0][0]!r}.",
            "Each whole line is a token, as exact text, so remove what is no part of one. If the "
            f"lines are as meant, add {findings.options.spell('on_unmatched', 'warn')}",
            kind=ProblemKind.VOCABULARY,
        )


def _tokens(lines: Sequence[str]) -> dict[str, str]:
    """Each line under its likely token. What tells two lines of a file apart is part of it."""
    stripped = [line.strip(_UNSEEN) for line in lines]
    counts = list(map(_WITH_A_COUNT.fullmatch, stripped))
    uncounted = [found[1].strip(_UNSEEN) for found in counts if found] if all(counts) else []
    tokens = next((each for each in (uncounted, stripped) if len(set(each)) == len(lines)), lines)
    return dict(zip(tokens, lines))
