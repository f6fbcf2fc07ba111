"""Finds what looks like a slip in two vocabularies. It may be meant, so it is only a warning."""

from __future__ import annotations

import re
from typing import Iterator

from tf1_restore.core.plan.rows import Problem, ProblemKind, StepKind
from tf1_restore.planning.options import ShapeRule

_UNSEEN = " \t\r\ufeff"
_WITH_A_COUNT = re.compile(r".+[ \t,;][-+.\de]*\d")


def vocabulary_doubts(rule: ShapeRule) -> list[Problem]:
    details = tuple(_doubts(rule)) if rule.kind == StepKind.VOCABULARY else ()
    message = f"The vocabularies of {rule.pattern.text!r} may hold more than tokens."
    fix = "Each whole line is a token, as exact text. Remove what is not meant to be part of one."
    return [Problem(ProblemKind.VOCABULARY, message, fix, details=details)] if details else []


def _doubts(rule: ShapeRule) -> Iterator[str]:
    for side, tokens in (("old", rule.old_tokens), ("new", rule.new_tokens)):
        if not tokens[-1].strip(_UNSEEN):
            yield f"line {len(tokens):,} of the {side}, its last, is only spaces and counts"
        if all(map(_WITH_A_COUNT.fullmatch, tokens)):
            yield f"every line of the {side} ends in a number, as in {tokens[0]!r}"
    shared = set(rule.old_tokens).intersection(rule.new_tokens)
    dropped = {token.strip(_UNSEEN): token for token in rule.old_tokens if token not in shared}
    for line, token in enumerate(rule.new_tokens, 1):
        twin = None if token in shared else dropped.get(token.strip(_UNSEEN))
        if twin is not None:
            yield f"{token!r} on line {line:,} of the new is not {twin!r}, so it starts fresh"
