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
    ("old", "new", "lost"),
    [
        (["a", "b"], ["a", "b "], "'b ' is not 'b'"),
        (["a 9", "b 7", "c 1"], ["a 9", "b 8", "c 2"], "'b 8' is not 'b 7'"),
        (["a\t9", "b\t7"], ["b\t7", "a\t-0.5"], "1 token would"),
    ],
)
def test_tokens_that_a_count_or_a_space_keeps_apart_are_a_problem(by_token, old, new, lost):
    (only,) = by_token(old, new).problems
    assert lost in only.message and only.kind == "vocabulary"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["a", "b"], ["b", "c", "a"]),
        (["a 9", "b 7"], ["b 7", "c 3", "a 9"]),
        (["class 1", "class 2"], ["class 2", "class 3"]),
        (["a", " a", "b"], [" a", "b", " b"]),
    ],
)
def test_numbers_and_spaces_may_be_part_of_tokens(by_token, old, new):
    result = by_token(old, new)
    assert result.restored and not result.problems and not result.warnings


@pytest.mark.parametrize(("front", "fits"), [([], False), ([5], True), ([5, 5], True)])
def test_only_a_kernel_has_input_channels(front, fits):
    result = plan({"w": [*front, 1, 8]}, {"w": [*front, 3, 8]}, input_channels="w")
    assert bool(result.restored) == fits
