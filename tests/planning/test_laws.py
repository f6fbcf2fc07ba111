"""What must hold for any names, patterns and rules."""

import ast
import re
from fnmatch import fnmatchcase

from hypothesis import assume, example, given, strategies as st

import tf1_restore as tr
from tests.support.names import (
    SCOPES,
    names,
    odd_names,
    patterns,
    related,
    rules,
    seeded,
    segments,
    trained,
    weights,
)
from tests.support.planning import index, plan, rewrite_plan
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import Pattern, exact_pattern

LENIENT = {"on_missing": "skip", "on_mismatch": "skip", "on_unmatched": "warn"}
FILTERS = {
    "include": st.lists(patterns, min_size=1, max_size=2),
    "exclude": st.lists(patterns, max_size=2),
    "rename": st.lists(rules, max_size=2),
    "ema": st.booleans(),
}
restore_options = st.fixed_dictionaries(
    {},
    optional={
        **FILTERS,
        **{name: st.just(value) for name, value in LENIENT.items()},
        **dict.fromkeys(["overlap", "reshape", "transpose", "input_channels"], patterns),
        "training_state": st.booleans(),
    },
)
rewrite_options = st.fixed_dictionaries(
    {"on_unmatched": st.just("warn")}, optional={**FILTERS, "strip_training_state": st.booleans()}
)


def taken_by(pattern, model):
    return Pattern(pattern).find(Catalog(index(model))).names


@seeded(100)
@given(weights(), st.text("afcnetw01*?", max_size=4), st.sampled_from("*?"), st.booleans())
def test_a_glob_takes_what_fnmatch_finds_in_a_segment(model, text, wildcard, rooted):
    glob = text[:2] + wildcard + text[2:]
    assume(glob != "**")
    expected = {
        name
        for name in model
        if any(fnmatchcase(part, glob) for part in name.split("/")[: 1 if rooted else None])
    }
    assert taken_by("/" * rooted + glob, model) == expected


@seeded(100)
@given(weights(odd_names), st.integers(1, 4))
def test_any_place_has_a_pattern_that_takes_it_alone(model, depth):
    place = "/".join(next(iter(model)).split("/")[:depth])
    result = plan(model, include=exact_pattern(place, Catalog(index(model))))
    assert not result.problems
    assert set(result.restored) == {name for name in model if f"{name}/".startswith(f"{place}/")}


@seeded(100)
@given(trained(weights()), patterns)
def test_include_and_exclude_split_a_model_and_followers_go_with_their_weight(model, pattern):
    inside, outside = (
        set(plan(model, training_state=True, **{option: pattern}).restored)
        for option in ("include", "exclude")
    )
    assert inside == set(model) - outside
    for name in inside:
        assert {each for each in model if each.startswith(f"{name}/")} <= inside


@seeded(100)
@given(trained(weights()), st.data())
def test_a_rename_moves_whole_segments_and_its_inverse_moves_them_back(model, data):
    old = data.draw(st.sampled_from(next(iter(model)).split("/")))
    moved = {"/".join("new" if s == old else s for s in name.split("/")): name for name in model}
    target = {new: model[name] for new, name in moved.items()}
    there = plan(target, model, rename={old: "new"}, training_state=True)
    back = plan(model, target, rename={"new": old}, training_state=True)
    assert (there.problems, there.origins) == ((), moved)
    assert (back.problems, back.origins) == ((), {name: new for new, name in moved.items()})


@seeded(200)
@given(related(), restore_options)
def test_in_a_restore_each_name_on_both_sides_has_one_outcome(sides, options):
    target, source = sides
    result = plan(target, source, **options)
    assert sorted([*result.restored, *(row.name for row in result.omissions)]) == sorted(target)
    assert sorted([*set(result.origins.values()), *result.unused]) == sorted(source)
    assert all(row.shape == index(target)[row.name].shape for row in result.assignments)
    assert result.problems or result.restored


@seeded(100)
@given(trained(weights()), rewrite_options)
def test_in_a_rewrite_each_tensor_has_one_outcome_and_no_name_is_written_twice(source, options):
    result = rewrite_plan(source, **options)
    state = {name for name in source if re.search("Adam|Momentum|step", name)}
    if options.get("strip_training_state"):
        assert state <= set(result.unused)
    elif "include" not in options and not options.get("exclude") and not options.get("ema"):
        assert not result.unused
    assert sorted([*{row.key for row in result.assignments}, *result.unused]) == sorted(source)
    assert result.problems or (len(result.origins) == len(result.restored) and all(result.restored))


@seeded(100)
@given(related(st.one_of(odd_names, st.text(min_size=1, max_size=4))), restore_options)
def test_a_plan_survives_json(sides, options):
    result = plan(*sides, **options)
    copy = tr.Plan.from_json(result.to_json())
    assert copy == result and str(copy) == str(result) and copy.to_json() == result.to_json()


def offers(result):
    """The keyword of each fix, as a reader would paste it into Python."""
    text = "\n".join(problem.fix for problem in result.problems)
    found = re.findall(r"\(Python: (\w+)=(.*)\)$", text, re.MULTILINE)
    return [(option, ast.literal_eval(value)) for option, value in found]


@seeded(150)
@given(st.sampled_from([names, odd_names]).flatmap(weights), st.data())
def test_an_offered_rename_matches_all_that_it_promises(source, data):
    old = data.draw(st.sampled_from(sorted({s for name in source for s in name.split("/")})))
    new = data.draw(st.sampled_from([["new"], ["new", old], []]))
    target = {
        "/".join(part for s in name.split("/") for part in (new if s == old else [s])): shape
        for name, shape in source.items()
    }
    assume("" not in target)
    result = plan(target, source)
    assume([problem.kind for problem in result.problems] == ["missing"])
    promised = re.search(r"would match (?:all )?(\d+|it)", result.problems[0].fix)
    for option, value in offers(result):
        if option == "rename":
            gained = len(plan(target, source, rename=value).restored) - len(result.restored)
            assert gained == int(promised.group(1).replace("it", "1"))
            if " of them" not in result.problems[0].fix:
                assert not plan(target, source, rename=value).problems


@seeded(200)
@given(st.sampled_from([names, odd_names]).flatmap(related))
@example(({"k=v/w": (2, 3), "w": (2,)}, {"k=v/w": (3, 2), "w": (2,)}))
def test_each_offered_fix_helps_and_following_them_makes_the_plan_pass(sides):
    def troubled(result):
        return {name for problem in result.problems for name in problem.names}

    def variables(result):
        return troubled(result) & sides[0].keys()

    result, options = plan(*sides), {}
    assume(result.restored)
    while result.problems:
        trials = [
            {**options, option: options[option] + value if option in options else value}
            for option, value in offers(result)
        ]
        results = [plan(*sides, **trial) for trial in trials]
        for trial, after in zip(trials, results):
            # Once no variable is missing, a tensor that its layer lacks may come to light.
            assert troubled(after) < troubled(result) or variables(after) < variables(result), trial
            assert {problem.kind for problem in after.problems} <= {"missing", "mismatch"}, trial
        options, result = trials[0], results[0]


@seeded(100)
@given(st.sampled_from([names, odd_names]).flatmap(weights), st.one_of(segments, st.just("ne7")))
def test_the_pattern_offered_for_a_bad_one_works(model, pattern):
    model = {**model, **{f"{scope}/net/w": (2,) for scope in SCOPES[2:4]}}
    for problem in plan(model, include=pattern).problems:
        if problem.kind == "ambiguous":
            choices = [*problem.details[:3], f"**/{pattern}"]
        else:
            offered = re.fullmatch(r"Did you mean (.*)\?", problem.fix)
            choices = offered.group(1).split(" or ") if offered else []
        for choice in choices:
            assert not plan(model, include=choice).problems, choice
