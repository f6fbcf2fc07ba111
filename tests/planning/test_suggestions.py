import json
import random
import re
import shlex

import pytest

from tests.support.places import EXPECTED, corpus
from tests.support.planning import index, plan, problem
from tests.support.shapes import bert, many_small, resnet_50
from tf1_restore.core.index import Entry
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.renames.rules import Replace


def offered(result):
    """Each reading that the plan prints, as the values of its flags."""
    lines = re.findall(r"^ +(--restore_rename=.*?)  \(Python", str(result), re.MULTILINE)
    return [[word.partition("=")[2] for word in shlex.split(line)] for line in lines]


def renamed(shapes, *rules):
    names = {name: name for name in shapes}
    for rule in rules:
        rename = Replace(*rule.split("=")).renamer()
        names = {old: rename(new) or new for old, new in names.items()}
    return {new: shapes[old] for old, new in names.items()}, {
        new: old for old, new in names.items()
    }


@pytest.mark.parametrize(
    "rules",
    [
        ["resnet_v1_50=student"],
        ["=tower_0"],
        ["bottleneck_v1="],
        ["weights=kernel"],
        ["gamma=scale", "=net"],
        ["weights=kernel", "biases=bias", "resnet_v1_50=net"],
    ],
)
def test_the_fewest_rules_are_offered_and_never_applied(rules):
    target, _ = renamed(resnet_50(), *rules)
    result = plan(target, resnet_50())
    (only,) = offered(result)
    assert sorted(only) == sorted(rules) and "This would match all" in str(result.problems[0])


def test_a_suggestion_adds_to_the_rules_already_given():
    target, _ = renamed(resnet_50(), "resnet_v1_50=net", "weights=kernel")
    assert offered(plan(target, resnet_50(), rename="weights=kernel")) == [["resnet_v1_50=net"]]


def test_equally_good_readings_are_both_shown_but_none_that_makes_a_scale_of_an_offset():
    result = plan("bn/scale bn/offset", "bn/gamma bn/beta")
    assert [sorted(rules) for rules in offered(result)] == [["beta=offset", "gamma=scale"]]
    assert offered(plan("student/w", "tower_0/w tower_1/w")) == [
        ["tower_0=student"],
        ["tower_1=student"],
    ]
    assert "This would" not in problem("student/w", " ".join(f"tower_{n}/w" for n in range(30)))


def test_nothing_is_offered_when_no_shapes_fit_or_a_match_would_break():
    assert not offered(plan({"a/w": [1]}, {"b/w": [2]}))
    assert offered(plan("x/w y/kernel", "x/w y/w")) == [["y/w=y/kernel"]]


def test_a_wrong_prefix_that_was_skipped_still_gets_its_fix():
    assert offered(plan("new/w", "old/w", on_missing="skip")) == [["old=new"]]


@pytest.mark.parametrize(
    ("target", "source", "fix"),
    [
        (resnet_50(5), resnet_50(), "--exclude=logits "),
        (
            {"W": [9, 2], "b": [2], "c": [1]},
            {"W": [9, 3], "b": [3], "c": [1]},
            "--exclude=W --exclude=b ",
        ),
        ({"a/fc/w": [1], "b/fc/w": [2]}, {"a/fc/w": [1], "b/fc/w": [3]}, "--exclude=b/fc "),
    ],
)
def test_a_last_layer_that_differs_gets_its_exclude(target, source, fix):
    assert fix in problem(target, source)


def test_a_wholly_different_width_gets_no_exclude():
    assert "--exclude" not in problem(bert(2, 8), bert(2, 16))


def test_ten_thousand_variables():
    target, _ = renamed(many_small(10_000), "net=student", "w=kernel")
    assert [sorted(rules) for rules in offered(plan(target, many_small(10_000)))] == [
        ["net=student", "w=kernel"]
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "RNN/MultiRNNCell/Cell1/BasicLSTMCell/Linear/Matrix",
            "rnn/multi_rnn_cell/cell_1/basic_lstm_cell/kernel",
        ),
        ("net/BiRNN/FW/GRUCell/Gates/Linear/Bias", "net/bidirectional_rnn/fw/gru_cell/gates/bias"),
        ("RNN/LSTMCell/W_0", "rnn/lstm_cell/kernel"),
        ("rnn/lstm_cell/projection/weights", "rnn/lstm_cell/projection/kernel"),
        ("rnn/basic_rnn_cell/biases", "rnn/basic_rnn_cell/bias"),
    ],
)
def test_the_preset_for_old_rnn_names(old, new):
    target, source = f"{new} fc/weights", f"{old} fc/weights"
    assert "--restore_rename_preset=old_rnn" in problem(target, source)
    assert plan(target, source, rename_preset="old_rnn").origins == {
        new: old,
        "fc/weights": "fc/weights",
    }


def random_rule(rng, names):
    paths = [name.split("/") for name in names]
    scopes = sorted({segment for path in paths for segment in path[:-1]})
    fresh = rng.choice(
        ["student", "backbone", "tower_0", "kernel_v2", "scale", "enc"]
    ) + rng.choice("abcdefgh")
    kinds = [f"={fresh}", f"{rng.choice(paths)[-1]}={fresh}"]
    if scopes:
        scope = rng.choice(scopes)
        kinds += [f"{scope}={fresh}", f"{scope}=", f"{scope}={scope}/{fresh}"]
    return rng.choice(kinds)


def layers_changed(shapes, earlier, rule):
    origins = renamed(renamed(shapes, *earlier)[0], rule)[1]
    return len({old.rpartition("/")[0] or old for new, old in origins.items() if new != old})


@pytest.mark.slow
def test_suggestions_on_the_corpus_renamed_in_seeded_ways():
    corpus("")
    cases = solved = 0
    for folder, expected in EXPECTED.items():
        catalog = Catalog(index({name: row[1] for name, row in expected["tensors"].items()}))
        source = {name: entry.shape for name, entry in catalog.entries.items()}
        weights = {
            n: source[n]
            for n in catalog.leaders
            if catalog.classified[n].role not in TRAINING_STATE
        }
        for seed in range(30):
            rng, rules = random.Random(f"{folder} {seed}"), []
            for _ in range(1 + seed % 2):
                rules.append(random_rule(rng, renamed(weights, *rules)[0]))
            target, truth = renamed(weights, *rules)
            if len(target) < len(weights) or any(
                new in source and new != old for new, old in truth.items()
            ):
                continue  # names collide, so there is no true pairing
            result = plan(target, source)
            pairings = [plan(target, source, rename=reading).origins for reading in offered(result)]
            # A rule that gives one layer an unlike name leaves no evidence, and gets no offer.
            if all(layers_changed(weights, rules[:n], rules[n]) > 1 for n in range(len(rules))):
                cases, solved = cases + 1, solved + (truth in pairings)
            if "This would match" in str(result):
                assert pairings[0].items() <= truth.items(), (folder, rules)
    print(f"{solved} of {cases} cases solved")
    assert cases > 200 and solved >= 0.95 * cases


def test_numbered_layers_may_all_have_shifted():
    result = plan("dense_1/w dense_2/w", "dense/w dense_1/w")
    assert offered(result) == [["dense_1=dense_2", "dense=dense_1"]]


def test_two_kinds_of_numbered_layers_may_both_have_shifted():
    source, target = (
        {f"{kind}_{n}/w": [size] for kind, size in (("conv", 2), ("fc", 3)) for n in numbers}
        for numbers in ((1, 2, 3), (2, 3, 4))
    )
    (rules,) = offered(plan(target, source))
    assert plan(target, source, rename=rules).origins == dict(zip(target, source))


@pytest.mark.parametrize("segment", [" s", "s ", "re:z", "s:0", "p,q", "k=v"])
def test_no_rule_is_offered_that_would_be_misread(segment):
    assert offered(plan("net/new/w", {f"net/{segment}/w": [2]})) == []


def test_a_scope_is_added_after_the_other_rules():
    assert offered(plan({"w/a/kernel": [1], "w/b/kernel": [2]}, {"a/w": [1], "b/w": [2]}))[:1] == [
        ["w=kernel", "=w"]
    ]


@pytest.mark.parametrize(("others", "fix"), [(5, "--exclude=head "), (6, "--exclude=head/w ")])
def test_a_large_scope_is_not_excluded_for_one_variable(others, fix):
    rest = {"body": [1], **{f"head/v{n}": [1] for n in range(others)}}
    assert fix in problem({**rest, "head/w": [2]}, {**rest, "head/w": [3]})


@pytest.mark.parametrize(("count", "is_offered"), [(4, True), (5, False)])
def test_an_exclude_is_offered_for_a_few_variables_only(count, is_offered):
    target, source = ({"body": [1], **{f"v{n}": [size] for n in range(count)}} for size in (2, 3))
    assert ("--exclude" in problem(target, source)) == is_offered


@pytest.mark.parametrize(
    ("old", "new", "ways"),
    [
        ([5, 4], [6, 4], "overlap vocabulary"),
        ([5, 4], [6, 7], ""),
        ([3, 3, 3, 8], [3, 3, 1, 8], "overlap input_channels"),
        ([3, 3, 3, 8], [3, 3, 3, 9], "overlap vocabulary"),
        ([2, 6], [3, 4], ""),
        ([12], [3, 4], ""),
        ([3, 4], [1, 1, 3, 4], "reshape"),
        ([13], [3, 4], ""),
    ],
)
def test_only_ways_that_could_carry_the_values_are_named(old, new, ways):
    advice = "".join(re.findall("To carry.*", problem({"w": new}, {"w": old})))
    assert re.findall(r"--restore_(\w+)", advice) == ways.split()


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_cast_is_offered_for_a_wider_and_for_a_narrower_dtype(dtype):
    assert "add --restore_cast" in problem("w", {"w": Entry((2,), dtype)})
    assert "cast" not in problem({"w": [3]}, {"w": Entry((2,), dtype)}, cast=True)


@pytest.mark.parametrize(
    ("names", "patterns"),
    [
        ("a/w b/w c/w d/w", "a/w b/w c/w d/w"),
        ("a/w b/w c/w d/w e/w", "**/w"),
        ("a/w a/x a/y a/z b/w", "**/w **/x **/y **/z"),
    ],
)
def test_many_transposes_are_offered_by_their_last_segments(names, patterns):
    text = problem(*(dict.fromkeys(names.split(), shape) for shape in ([2, 3], [3, 2])))
    assert f"transpose={json.dumps(patterns.split())})" in text


@pytest.mark.parametrize("count", [2, 4, 5])
def test_each_tower_is_offered_its_part_up_to_a_few(count):
    text = problem(" ".join(f"t{n}/w t{n}/b" for n in range(count)), "net/w net/b")
    assert (text.count("Part(source"), "and so on" in text) == (min(count, 4), count > 4)
