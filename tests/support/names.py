"""Hypothesis strategies for names, patterns, rules and models. Few words, so that they collide."""

from hypothesis import HealthCheck, settings, strategies as st

from tf1_restore.core.index import Entry

EMA = "ExponentialMovingAverage"
SCOPES = ["net", "net_1", "fc1", "fc10", "a", "tower_0"]
LEAVES = ["w", "b", "kernel", "moving_mean"]


def seeded(examples):
    """The same examples on every run, and no verdict that depends on the machine's speed."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def paths(scopes):
    parts = st.tuples(st.lists(st.sampled_from(scopes), max_size=3), st.sampled_from(LEAVES))
    return parts.map(lambda both: "/".join([*both[0], both[1]]))


segments = st.sampled_from(SCOPES + LEAVES)
names = paths(SCOPES)
# These mean something in a pattern, a rule, a list or a shell.
odd_names = paths([*SCOPES[:2], "x*", "y?", "p,q", "re:z", "it's", " s", "é", "k=v", "(", "\\1"])
shapes = st.sampled_from([(2,), (3,), (2, 3), (3, 2), (6,), (1, 1, 3, 2), ()])
patterns = st.one_of(
    segments,
    st.sampled_from(["*", "fc*", "/net", "a/", "ne", "**/w", "net/**/b", "re:1$", "fc?", "w:0"]),
)
rules = st.tuples(
    st.one_of(segments, st.sampled_from(["", "/net", r"re:fc(\d)"])),
    st.one_of(segments, st.sampled_from(["", "new"])),
).filter(any)


def weights(names=names):
    return st.dictionaries(names, shapes, min_size=1, max_size=6)


@st.composite
def trained(draw, models):
    """A model, with the slots, shadows and step that training may add."""
    model = draw(models)
    suffixes = draw(st.sampled_from([(), ("Adam", "Adam_1"), (EMA,), ("Momentum", EMA)]))
    followers = {f"{name}/{end}": shape for name, shape in model.items() for end in suffixes}
    step = {"global_step": Entry((), "int64")} if draw(st.booleans()) else {}
    return {**model, **followers, **step}


@st.composite
def related(draw, names=names):
    """A target and a source that share some weights, of which some have changed their shape."""
    old = draw(weights(names))
    new = {
        name: draw(st.one_of(st.just(shape), st.just(shape), shapes))
        for name, shape in old.items()
        if draw(st.integers(0, 4)) < 4
    }
    new.update(draw(st.dictionaries(names, shapes, min_size=int(not new), max_size=2)))
    return draw(trained(st.just(new))), draw(trained(st.just(old)))
