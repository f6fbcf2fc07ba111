"""Finds tokens that two vocabularies would share, but for a count or a space on their lines."""

from __future__ import annotations

import re
from typing import Sequence

from tf1_restore.core.plan.rows import ProblemKind
from tf1_restore.core.wording import counted
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.options import ShapeRule

_INVISIBLE = " \t\r\ufeff"
_WITH_A_COUNT = re.compile(r"(.+)[ \t,;][-+.\de]*\d")


def check_vocabularies(rule: ShapeRule, findings: Findings) -> None:
    """Reports the tokens that would start fresh only because their two lines differ in this way."""
    shared = set(rule.old_tokens).intersection(rule.new_tokens)
    old, new = (
        {token: line for token, line in zip(_tokens(lines), lines) if line not in shared}
        for lines in (rule.old_tokens, rule.new_tokens)
    )
    lost = [(old[token], line) for token, line in new.items() if token in old]
    if lost:
        findings.unmatched(
            f"In the vocabularies of {rule.pattern.text!r}, {counted(len(lost), 'token')} would "
            f"start fresh because of a count or a space, as {lost[0][1]!r} is not {lost[0][0]!r}.",
            "Each whole line is a token, as exact text, so remove what is no part of one. If the "
            f"lines are as meant, add {findings.options.spell('on_unmatched', 'warn')}",
            kind=ProblemKind.VOCABULARY,
        )


def _tokens(lines: Sequence[str]) -> list[str]:
    """Guesses each line's token. A count or a leading space that tells lines apart is kept."""
    tokens = [line.rstrip(_INVISIBLE).lstrip("\ufeff") for line in lines]
    counts = list(map(_WITH_A_COUNT.fullmatch, tokens))
    uncounted = [found[1].rstrip() for found in counts if found] if all(counts) else tokens
    for shorter in (uncounted, [token.lstrip() for token in uncounted]):
        tokens = shorter if len(set(shorter)) == len(set(tokens)) else tokens
    return tokens
