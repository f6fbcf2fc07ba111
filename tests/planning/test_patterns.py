import pytest

import tf1_restore as tr
from tests.support.planning import plan, problem, taken
from tests.support.shapes import resnet_50

NET = (
    "net/layer_1/w net/layer_10/w net/logits/w net/aux_logits/w d_w1 dense_10/w Variable Variable_1"
)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("logits", "net/logits/w"),
        ("net/layer_1", "net/layer_1/w"),
        ("Variable", "Variable"),
        ("Variable:0", "Variable"),
        ("d_", "d_w1"),
        ("net/layer_", "net/layer_1/w net/layer_10/w"),
        ("layer_?", "net/layer_1/w"),
        ("*logits", "net/logits/w net/aux_logits/w"),
        ("/*/w", "dense_10/w"),
        ("/net/**/l*s", "net/logits/w"),
        ("**/*_w*", "d_w1"),
        ("re:layer_\\d{2,3}", "net/layer_10/w"),
        ("re:_1:0|w1:0", "d_w1 Variable_1"),
        ("re:_1:0$", "Variable_1"),
        (" logits , d_ ,", "net/logits/w d_w1"),
        ("d_,re:layer_1{1,2}0", "net/layer_10/w d_w1"),
        (["logits", "logits,d_w1"], "net/logits/w d_w1"),
        ("", NET),
        (None, NET),
    ],
)
def test_what_a_pattern_takes(pattern, expected):
    assert taken(NET, include=pattern) == expected


@pytest.mark.parametrize("pattern", ["dense_1", "/logits", "ne/", "Var:0", "l*x", "re:^w"])
def test_a_dead_pattern_is_a_problem(pattern):
    assert "matches nothing" in problem(NET, exclude=pattern)


def test_the_head_is_left_out_although_it_lies_under_the_included_scope():
    result = plan(resnet_50(5), resnet_50(1001), include="resnet", exclude="logits")
    assert (len(result.restored), result.problems) == (265, ())
    assert set(result.skipped) == {"resnet_v1_50/logits/weights", "resnet_v1_50/logits/biases"}


def test_several_places_are_a_problem_that_offers_the_choices():
    text = problem(resnet_50(), exclude="conv1")
    assert "17 places" in text and "resnet_v1_50/conv1" in text and "**/conv1" in text
    assert len(plan(resnet_50(), exclude="resnet_v1_50/conv1").skipped) == 5
    assert len(plan(resnet_50(), exclude="**/conv1").skipped) == 17 * 5
    assert plan(resnet_50(), exclude="conv1", on_unmatched="warn").problems


def test_an_offered_choice_is_not_itself_ambiguous():
    assert "such as /conv1," in problem("conv1/w block/conv1/w", exclude="conv1")


@pytest.mark.parametrize(("typo", "offer"), [("Logit5", "logits"), ("_w", "**/*_w*")])
def test_a_misspelt_pattern_gets_the_nearest_names(typo, offer):
    assert f"Did you mean {offer}" in problem(NET, exclude=typo)


def test_a_dead_pattern_can_be_a_warning():
    result = plan("a b", exclude="c", on_unmatched="warn")
    assert result.restored == ("a", "b") and "'c' matches nothing" in str(result.warnings[0])


def test_the_plan_says_when_slim_would_take_more():
    assert "net/layer_10/w" in plan(NET, include="net/layer_1").notes[0]


def test_slims_rule_on_request():
    assert taken(NET, include="net/layer_1", match="slim") == "net/layer_1/w net/layer_10/w"
    assert taken(NET, include=["Variable:0", "x{0,1}d_"], match="slim") == "d_w1 Variable"
    assert "matches nothing" in problem(NET, exclude="logits", match="slim")


def test_an_empty_include_list_is_a_problem():
    assert "empty list" in problem(NET, include=[])


def test_an_exclude_that_matches_only_in_the_renamed_source_is_alive():
    assert taken("a", "a fc/w", rename={"fc": "logits"}, exclude="logits") == "a"
    assert "matches nothing" in problem("a", "a fc/w", include="a,fc")


def test_shadows_follow_their_weight_and_are_no_further_places():
    names = "net/a/w net/b/w t/net/a/w/ExponentialMovingAverage t/net/b/w/ExponentialMovingAverage"
    assert taken(names, include="/net/a") == "net/a/w t/net/a/w/ExponentialMovingAverage"
    assert taken(names, exclude="a") == "net/b/w t/net/b/w/ExponentialMovingAverage"
    assert taken(names, exclude="**/ExponentialMovingAverage") == "net/a/w net/b/w"


def test_including_only_training_state_says_how_to_get_it():
    assert "training_state" in problem({"w": [1], "global_step": []}, include="w,global_step")


def test_many_stars_do_not_backtrack():
    assert "matches nothing" in problem("a" * 200, exclude="*a" * 40 + "*b")
    assert "matches nothing" in problem("a/" * 200 + "a", exclude="**/a/" * 40 + "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "re:("}, "not a valid regular expression"),
        ({"include": "/"}, "names nothing"),
        ({"include": 5}, "string or a list"),
        ({"include": [None]}, "strings"),
        ({"exlude": "a"}, "Did you mean exclude"),
        ({"on_missing": "ignore"}, "'error' or 'skip'"),
        ({"cast": "no"}, "True or False"),
        ({"rename": "a"}, "OLD=NEW"),
        ({"rename": [("a",)]}, "pair of strings"),
        ({"rename": "="}, "needs OLD, NEW or both"),
        ({"rename": r"re:a=\2"}, "invalid NEW"),
        ({"transpose": {"a": [0, 0]}}, "not an order of axes"),
        ({"vocabulary": {"a": "one.txt"}}, "old and the new file"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(tr.Error, match=message):
        plan("a", **options)


@pytest.mark.parametrize(
    ("model", "typo", "offer"),
    [
        ("a/logits/w b/w", "logitz", "Did you mean logits?"),
        ("a/b/logits/w c/logits/w", "logitz", "Did you mean c/logits or **/logits?"),
        ("p,qrs/w b/w", "pxqrs", "Did you mean re:(^|/)p,qrs(/|$)?"),
    ],
)
def test_the_pattern_offered_for_a_typo_can_be_used_as_it_is(model, typo, offer):
    assert problem(model, include=typo).endswith(offer)


def test_the_plan_says_which_scopes_a_prefix_took():
    result = plan("net/fc_a/w net/fc_a/b net/fc_b/w net/conv/w", include="net/fc")
    assert result.rules == ("include net/fc: net/fc_a, net/fc_b (3 variables)",)
