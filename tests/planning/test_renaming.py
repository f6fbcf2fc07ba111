import pytest

from tests.support.planning import plan, problem, rewrite_plan
from tf1_restore.planning.renames.rules import Substring

EMA = "ExponentialMovingAverage"


@pytest.mark.parametrize(
    ("old", "rename", "new"),
    [
        ("a/b/a/w", {"a": "x"}, "x/b/x/w"),
        ("a/b/a/w", {"/a": "x"}, "x/b/a/w"),
        ("a/aa/w", {"a/": "x/"}, "x/aa/w"),
        ("a/a/b/w", "a=", "b/w"),
        ("w", "=net", "net/w"),
        ("a/b/w:0", "a/b=c,w:0=k", "c/k"),
        ("a/w", [("a", "b"), ("b", "c")], "c/w"),
        ("layer_12/w", r"re:layer_(\d{1,2})(?=/)=block/\1", "block/12/w"),
        ("w", r"re:(.*)=net/\1", "net/w"),
    ],
)
def test_a_rule_gives_the_new_name(old, rename, new):
    result = plan(new, old, rename=rename)
    assert (result.problems, result.origins) == ((), {new: old})


def test_a_dead_rule_offers_the_nearest_segment():
    assert "Did you mean tower_0" in problem("tower_0/w", rename={"tower0": "net"})


def test_a_rule_whose_results_nothing_takes_is_a_problem():
    assert "targt/w" in problem("online/w target/w", include="target", rename={"online": "targt"})


@pytest.mark.parametrize(
    ("source", "unlisted", "options"),
    [
        ("a/w b/w", "", {"rename": "a=spare,b=a"}),
        ("a/w b/w", "", {"rename": "b=spare", "exclude": "spare"}),
        ("a/w b/w", "c/w", {"rename": "b=c"}),
    ],
    ids=["it makes way", "its results are excluded", "they are not listed"],
)
def test_a_rule_may_lead_to_no_listed_variable_for_a_reason(source, unlisted, options):
    result = plan("a/w", source, unlisted, **options)
    assert result.restored == ("a/w",) and not result.problems and not result.warnings


def test_a_renamed_name_displaces_an_untouched_one_with_its_shadow():
    names = f"online/w target/w target/w/{EMA}"
    result = plan(names, include="target", rename="online=target")
    assert result.origins == {"target/w": "online/w", f"target/w/{EMA}": "online/w"}
    assert result.unused == ("target/w", f"target/w/{EMA}")


def test_two_renamed_names_that_land_on_one_are_a_problem():
    assert "a/w, b/w -> c/w" in problem("c/w", "a/w b/w", rename="a=c,b=c")


@pytest.mark.parametrize("rule", ["/net=model", "re:^net/w$=model/w", "net=model"])
@pytest.mark.parametrize("front", ["", "train/", "model/"])
def test_slots_and_shadows_follow_under_any_name_scope(rule, front):
    source = f"net/w opt/net/w/Adam opt/net/w/Adam_1 net/net/w/{EMA}"
    target = f"model/w {front}model/w/Adam {front}model/w/Adam_1 {front}model/w/{EMA}"
    result = plan(target, source, rename=rule, training_state=True)
    assert (result.problems, result.origins) == ((), dict(zip(target.split(), source.split())))


def test_a_rule_can_name_the_slot_itself():
    result = plan("k k/Adam", "w w/adam_m", rename="adam_m=Adam,w=k", training_state=True)
    assert result.origins == {"k": "w", "k/Adam": "w/adam_m"}
    assert plan("w", f"w train/w/{EMA}", rename=f"{EMA}=").origins == {"w": f"train/w/{EMA}"}


def test_the_rows_of_a_file_apply_at_once(tmp_path):
    path = tmp_path / "map.csv"
    path.write_text("a,b\nb,a\n")
    result = plan(f"a b b/{EMA}", f"a b a/{EMA}", rename_file=path)
    assert result.origins == {"a": "b", "b": "a", f"b/{EMA}": f"a/{EMA}"}
    path.write_text("a,a\nbee,b\n")
    assert "1 row" in problem("a b", rename_file=path)


def test_a_swap_without_a_third_name_is_a_collision():
    assert "third name" in problem("a/w", "a/w b/w", rename={"a": "b", "b": "a"})


def test_a_slot_that_a_rule_names_still_follows_its_weight_under_a_name_scope():
    result = plan("w train/w/Adam", "w opt/w/adam_m", rename="adam_m=Adam", training_state=True)
    assert (result.problems, result.origins["train/w/Adam"]) == ((), "opt/w/adam_m")


def test_substrings_are_blind_to_segments_and_an_empty_one_is_a_prefix():
    result = rewrite_plan("fc/w fc1/w", rename=[Substring("fc", "x"), Substring("", "new_")])
    assert result.origins == {"new_x/w": "fc/w", "new_x1/w": "fc1/w"}
