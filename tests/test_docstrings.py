"""Every public name is documented, its example runs, and docs/python.md is made of them."""

import contextlib
import dataclasses
import doctest
import inspect
import shutil

import pytest
from tensorflow.python.eager.context import eager_mode

from scripts.python_reference import (
    OPTIONS_PAGE,
    PAGE,
    documented_name,
    entries,
    options_page,
    page,
    parameters,
    public_names,
    sections,
)

NAMES = dict(public_names())
WITH_EXAMPLES = [name for name, item in NAMES.items() if "Example" in sections(item)[1]]


def run_example(name, names):
    test = doctest.DocTestParser().get_doctest(NAMES[name].__doc__, names, name, None, None)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(test, out=report.append, clear_globs=False)
    assert result.attempted and not result.failed, "".join(report)
    return test.globs


@pytest.fixture(scope="module")
def after_the_first_example(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        return directory, run_example("tf1_restore", {})


@pytest.mark.parametrize("name", WITH_EXAMPLES[1:])
def test_an_example_runs(name, after_the_first_example, graph, tmp_path, monkeypatch):
    directory, names = after_the_first_example
    shutil.copytree(directory / "run", tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    with eager_mode() if "# in eager mode" in NAMES[name].__doc__ else contextlib.nullcontext():
        run_example(name, names)


def test_every_public_name_has_a_docstring_and_an_example():
    def is_shown(name, item):
        if isinstance(item, property):  # its class's example uses it
            owner, _, member = name.rpartition(".")
            return f".{member}" in sections(NAMES[owner])[1].get("Example", "")
        return inspect.ismodule(item) or name in WITH_EXAMPLES

    assert [n for n, item in NAMES.items() if not (item.__doc__ and is_shown(n, item))] == []


def test_every_argument_and_field_is_explained():
    for name, item in NAMES.items():
        parts = sections(item)[1]
        fields = dataclasses.fields(item) if dataclasses.is_dataclass(item) else ()
        arguments = set(map(documented_name, parameters(item) or ()))
        assert set(entries(parts.get("Args", ""))) == arguments, name
        assert list(entries(parts.get("Attributes", ""))) == [f.name for f in fields], name


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run `make docs`."
    assert OPTIONS_PAGE.read_text(encoding="utf-8") == options_page(), "Run `make docs`."
