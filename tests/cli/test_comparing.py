import sys

import numpy as np
import pytest

from tests.support.models import dense, given, save_model
from tests.support.stock import tf

BETWEEN = {
    "same": tf.tanh,
    "other": tf.nn.relu,
    "random": lambda x: tf.tanh(x) + tf.random_normal(tf.shape(x)),
    "large": lambda x: tf.where(x > 50, x, tf.tanh(x)),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, between in BETWEEN.items():
        save_model(folder / name, lambda f=between: [dense(f(dense(given("x", 6), "a")), "b")])
    save_model(folder / "renamed", lambda: [dense(tf.tanh(dense(given("x", 6), "c")), "d")])
    return folder


@pytest.mark.parametrize(
    ("target", "status", "agrees", "headline"),
    [
        ("same", 0, True, "The models agree (2 layers)."),
        ("other", 1, False, "first at a: Tanh there, Relu here"),
        ("random", 2, None, "Could not tell (2 layers, 1 not compared)."),
    ],
)
def test_the_status_is_the_verdict(cli, saved, target, status, agrees, headline):
    piped = cli("compare", saved / "same", saved / target)
    assert piped.status == status and headline in piped.err
    assert [(row[0], len(row)) for row in piped.rows] == [("a", 5), ("b", 5)]
    as_json = cli("compare", saved / "same", saved / target, "--json")
    assert as_json.status == status and as_json.json["agrees"] is agrees
    assert [row["verdict"] for row in as_json.json["layers"]] == [row[1] for row in piped.rows]


def test_layers_that_cannot_be_paired_are_no_difference(cli, saved):
    outcome = cli("compare", saved / "same", saved / "renamed")
    assert outcome.status == 2 and "--pair_by=structure" in outcome.err
    assert cli("compare", saved / "same", saved / "renamed", "--pair_by=structure").status == 0


def test_a_sample_comes_from_a_file(cli, saved, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=np.random.RandomState(0).uniform(-900, 900, [4, 6]))
    paths = (saved / "same", saved / "large")
    assert cli("compare", *paths).status == 0
    assert cli("compare", *paths, f"--sample={tmp_path / 'inputs.npz'}").status == 1


def test_a_terminal_gets_a_bar_for_each_error(cli, saved, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    _, differing, agreeing, *_ = cli("compare", saved / "same", saved / "other").out.splitlines()
    assert differing.split()[:2] == ["a", "differs"] and len(differing.split()[3]) > 8
    assert agreeing.split() == ["b", "agrees", "0"]
