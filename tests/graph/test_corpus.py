"""Each real graph against a copy of itself whose names are random and whose nodes are shuffled."""

import random

import pytest

import tf1_restore as tr
from tests.support.places import CORPUS, corpus
from tests.support.scrambling import scramble
from tf1_restore.core.roles import TRAINING_STATE

GRAPHS = sorted(
    {
        path.parent.name + path.name[:16]: str(path.relative_to(CORPUS))
        for pattern in ("*/*.meta", "*/saved_model.pb", "kws*/*.pb", "cifar*/frozen*.pb")
        for path in sorted(CORPUS.glob(pattern))
        if "flappy" not in str(path) and "tf2" not in str(path)
    }.values()
) or ["absent"]


@pytest.mark.parametrize("name", GRAPHS)
def test_a_scrambled_copy_pairs_with_no_mistake(tmp_path, name):
    path = corpus(name)
    copy = tmp_path / ("copy.meta" if name.endswith((".meta", "saved_model.pb")) else "copy.pb")
    originals = scramble(path, copy, random.Random(name))
    options = {"on_missing": "skip", "training_state": True}
    by_name = tr.plan_restore(path, path, **options)
    plan = tr.plan_restore(path, copy, pair_by="structure", **options)
    assert plan.origins == {new: by_name.origins.get(originals[new]) for new in plan.origins}
    paired = {originals[name] for name in plan.origins}
    rows = [row for row in by_name.assignments if row.shape and "float" in row.dtype]
    for state in (False, True):
        names = {row.name for row in rows if (row.role in TRAINING_STATE) == state}
        assert len(names - paired) <= len(names) / 10, sorted(names - paired)
    # The only twins are two scalars that sum up a loss.
    assert all("loss_monitor" in originals[name] for p in plan.problems for name in p.names)
