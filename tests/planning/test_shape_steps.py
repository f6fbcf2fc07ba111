import pytest
from hypothesis import given, strategies as st

from tests.support.names import seeded
from tests.support.planning import plan


@pytest.fixture(scope="module")
def by_token(tmp_path_factory):
    """Plans `w` with two vocabularies. A string stands for one token to each letter."""
    paths = [tmp_path_factory.mktemp("tokens") / name for name in ("old", "new")]

    def planned(old, new, *axis, shapes=None):
        for path, tokens in zip(paths, (old, new)):
            path.write_text("".join(f"{token}\n" for token in tokens))
        source, target = shapes or ([len(old)], [len(new)])
        return plan({"w": target}, {"w": source}, vocabulary={"w": (*paths, *axis)})

    return planned


tokens = st.lists(st.sampled_from(["a", "b", "cd", "efg", "hi"]), unique=True, min_size=3).map(
    "".join
)


@seeded(50)
@given(tokens, tokens)
def test_the_fewest_runs_take_each_shared_token_to_its_new_row(by_token, old, new):
    (step,) = by_token(old, new).assignments[0].steps
    moves = {(was + n, now + n) for was, now, length in step.runs for n in range(length)}
    assert moves == {(old.index(token), row) for row, token in enumerate(new) if token in old}
    assert len(step.runs) == sum((was - 1, now - 1) not in moves for was, now in moves)


@pytest.mark.parametrize(
    ("axis", "meant"), [(0, 0), (1, 1), (-1, 1), (-2, 0), (2, None), (3, None), (-3, None)]
)
def test_a_named_axis_counts_from_either_end(by_token, axis, meant):
    result = by_token("ab", "ba", axis, shapes=([3, 3], [3, 3]))
    if meant is None:
        assert f"axis {axis} cannot hold" in str(result.problems[0])
    else:
        assert result.assignments[0].steps[0].axes == (meant,)


@pytest.mark.parametrize(
    ("new", "doubts"),
    [
        (["a", "b"], []),
        (["a", "b", " "], ["line 3 of the new, its last, is only spaces and counts"]),
        (["a", "b "], ["'b ' on line 2 of the new is not 'b', so it starts fresh"]),
    ],
)
def test_a_doubt_about_a_vocabulary_gives_the_line(by_token, new, doubts):
    assert [line for each in by_token("ab", new).warnings for line in each.details] == doubts


@pytest.mark.parametrize(("front", "fits"), [([], False), ([5], True), ([5, 5], True)])
def test_only_a_kernel_has_input_channels(front, fits):
    result = plan({"w": [*front, 1, 8]}, {"w": [*front, 3, 8]}, input_channels="w")
    assert bool(result.restored) == fits
