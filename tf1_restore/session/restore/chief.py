"""Tells the chief among workers that all restore, as those of MultiWorkerMirroredStrategy do."""

from __future__ import annotations

import json
import os
from typing import Sequence

from tf1_restore.core.argument_types import Variable
from tf1_restore.core.errors import UsageError
from tf1_restore.session.compat import internals


def is_chief(variables: Sequence[Variable]) -> bool:
    """True for a process that is in no cluster."""
    strategy = next(filter(None, map(internals.replicating_strategy, variables)), None)
    if strategy and not strategy.extended.should_checkpoint:
        return False
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        jobs, task = config.get("cluster", {}), config.get("task")
        if not task or task["type"] in ("chief", "master"):
            return True
        is_first = task["type"] == "worker" and int(task.get("index", 0)) == 0
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise UsageError(f"TF_CONFIG does not say whether this is the chief: {error!r}") from None
    return is_first and "chief" not in jobs and "master" not in jobs
