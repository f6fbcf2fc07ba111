import json

import pytest

from tests.surface.released import REASONS, WORDS
from tf1_restore.core.plan.rows import Action, ProblemKind, Reason, StepKind
from tf1_restore.core.roles import Role
from tf1_restore.operations.check import FindingKind


@pytest.mark.parametrize("kind", [Action, Role, StepKind, FindingKind, ProblemKind, Reason])
def test_members_pass_for_their_released_strings(kind):
    texts = REASONS if kind is Reason else {w.upper(): w for w in WORDS[kind.__name__].split()}
    for name, text in texts.items():
        member = kind[name]
        assert member == str(member) == f"{member}" == json.loads(json.dumps(member)) == text
        assert member in {text}
