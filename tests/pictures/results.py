"""One result of each kind that has a picture, with any names."""

import numpy as np

import tf1_restore as tr

MARKUP = '<img src="x" onerror="alert(1)"></span><script>alert(2)</script>&amp;$a$'


def tensors(names, value=1):
    return dict.fromkeys(names, np.full(3, value, "float32"))


def many_names(count=50_000):
    return [f"net/block{n // 500}/unit{n // 5 % 100}/w{n % 5}" for n in range(count)]


def results_for(names):
    """The last name is the one that is missing, or that differs."""
    whole = tensors(names)
    return {
        "plan": tr.plan_restore(tensors(names[:-1]), whole, on_missing="skip"),
        "diff": tr.diff(whole, {**whole, **tensors(names[-1:], 2)}),
        "listing": tr.list_tensors(whole),
        "comparison": comparison_of(names),
    }


def comparison_of(names):
    layers = [tr.ComparedLayer(name, name, (name,), tr.Verdict.AGREES, 1e-7) for name in names]
    layers[-1] = tr.ComparedLayer(names[-1], "", (), tr.Verdict.DIFFERS, 0.1, names[-1])
    return tr.Comparison(False, layers[-1], tuple(layers), {names[0]: 0.1}, (), (names[0],))
