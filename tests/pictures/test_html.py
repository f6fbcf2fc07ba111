from html.parser import HTMLParser

import pytest

import tf1_restore as tr
from tests.cli.conftest import cli  # noqa: F401
from tests.pictures.results import MARKUP, many_names, results_for, tensors
from tests.support.models import dense, given, save_model
from tests.support.stock import tf

INERT = set("html head meta title style body div span i p pre h2 h3 details summary".split())


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, between in {"a": tf.tanh, "b": tf.nn.relu}.items():
        save_model(folder / name, lambda f=between: [dense(f(dense(given("x", 6), "p")), "q")])
    return folder / "a", folder / "b"


def test_names_stay_text():
    for kind, result in results_for([f"{MARKUP}/w", "plain/w", MARKUP]).items():
        page = Page(result._repr_html_())
        assert page.tags <= INERT and not page.attributes & {"src", "href", "onerror"}, kind
        assert any(MARKUP.partition("/")[0] in text for text in page.texts), kind


def test_the_odd_one_among_many_is_shown_on_a_page_of_bounded_size():
    names = many_names(12_000)
    for kind, result in results_for(names).items():
        markup = result._repr_html_()
        assert markup.count('class="row"') < 4200 and len(repr(result)) < 120, kind
        odd = {"plan": "✗ missing", "diff": "≈ changed: max 1", "comparison": "✗ differs: net"}
        assert any(text.startswith(odd.get(kind, "✓ weight")) for text in Page(markup).texts), kind


def test_names_of_any_depth_and_results_with_no_values_have_a_picture():
    deep = ["/".join(["a"] * depth) for depth in range(1, 1200)]
    assert "only as totals" in tr.list_tensors(tensors(deep))._repr_html_()
    odd = ["a", "a/", "a//b", "/a", "a.b", "a.c", "a.b/c", "x\udcff"]
    assert Page(tr.list_tensors(tensors(odd))._repr_html_()).texts.count("3") >= len(odd)
    assert "0 values" in tr.list_tensors({"empty": []})._repr_html_()


@pytest.mark.parametrize("command", ["ls", "diff", "plan", "compare"])
def test_a_command_writes_the_same_as_a_page(cli, saved, tmp_path, command):  # noqa: F811
    paths, output = saved[: 1 if command == "ls" else 2], tmp_path / "page.html"
    call = {"ls": tr.list_tensors, "plan": tr.plan_restore}.get(command) or getattr(tr, command)
    assert cli(command, *paths, f"--html={output}")[:2] == cli(command, *paths)[:2]
    markup = output.read_text(encoding="utf-8")
    assert call(*paths)._repr_html_() in markup and Page(markup).tags <= INERT
    assert "--overwrite" in cli(command, *paths, f"--html={output}").err
    assert "--overwrite" not in cli(command, *paths, f"--html={output}", "--overwrite").err


def test_a_page_never_replaces_an_input(cli, saved):  # noqa: F811
    assert cli("ls", saved[0], f"--html={saved[0]}.index", "--overwrite").status == 2
    assert not tr.check(saved[0]).findings


def test_a_plan_with_problems_gets_its_page(cli, saved, tmp_path):  # noqa: F811
    output = tmp_path / "page.html"
    assert cli("plan", *saved, "--exclude=p", "--min_coverage=0.9", f"--html={output}").status == 1
    assert "min_coverage asks for 90%" in output.read_text(encoding="utf-8")


def test_a_comparison_sizes_its_bars_by_parameters(saved):
    kernel, bias = (t.size // 4 for t in tr.list_tensors(saved[0], include="p"))
    assert str(kernel + bias) in Page(tr.compare(*saved)._repr_html_()).texts
