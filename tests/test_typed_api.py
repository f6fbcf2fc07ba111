"""What type checkers are told agrees with what runs. tests/type_checked_uses.py has the rest."""

import ast
import inspect
import pydoc
import re
from pathlib import Path

import pytest

import tf1_restore as tr
from scripts.python_reference import parameters, public_names
from tests.support.stock import tf
from tf1_restore import errors
from tf1_restore.core import argument_types, options, signatures
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form

CALLS = {
    name: item.__init__ if inspect.isclass(item) else item
    for name, item in public_names()
    if parameters(item) is not None
}


def nodes(module, kind):
    tree = ast.parse(Path(module.__file__).read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


TYPED_DICTS = {n.name: n for module in (options, signatures) for n in nodes(module, ast.ClassDef)}


def keys(name):
    """A TypedDict's keys, each with its annotation. The classes exist only for type checkers."""
    if name == "TypedDict":
        return {}
    node = TYPED_DICTS[name]
    inherited = {key: value for base in node.bases for key, value in keys(base.id).items()}
    return {**inherited, **{line.target.id: line.annotation for line in node.body}}


def test_the_typed_dicts_agree_with_the_table():
    assert set(keys("FilterKeywords")) == set(options.FILTERS)
    assert set(keys("RenameKeywords")) == {*options.FILTERS, *options.RENAMES}
    assert set(keys("RewriteKeywords")) == set(options.REWRITE_OPTIONS)
    assert set(keys("RestoreKeywords")) == set(RESTORE_OPTIONS)
    for name, annotation in keys("RestoreKeywords").items():
        text = ast.dump(annotation)
        assert tuple(re.findall(r"\((?:s|value)='(\w+)'", text)) == OPTIONS[name].choices, name
        assert ("id='bool'" in text) == (OPTIONS[name].form is Form.SWITCH), name


def test_each_signature_lists_the_keywords_that_its_type_allows():
    for name, function in CALLS.items():
        code = inspect.unwrap(function).__code__
        count = code.co_argcount + code.co_kwonlyargcount
        expected = set(code.co_varnames[:count])
        if code.co_flags & inspect.CO_VARKEYWORDS:
            annotation = function.__annotations__[code.co_varnames[count]]
            expected |= set(keys(re.fullmatch(r"Unpack\[(\w+)\]", annotation)[1]))
        if name == "rename":  # a TypedDict cannot drop a key of its base
            expected.remove("rename")
        assert set(inspect.signature(function).parameters) == expected, name


def test_no_public_parameter_is_any():
    for name, function in CALLS.items():
        annotations = {k: v for k, v in function.__annotations__.items() if k != "return"}
        assert "Any" not in str(annotations), name


@pytest.mark.parametrize("item", [tr.restore, tr.Restorer, tr.Part])
def test_help_shows_every_option(item):
    text = pydoc.plain(pydoc.render_doc(item))
    for name in RESTORE_OPTIONS:
        assert f" {name}={OPTIONS[name].default!r}" in text and f" {name}: " in text


def test_an_unknown_keyword_still_gets_its_suggestion(session):
    with pytest.raises(tr.UsageError, match="Did you mean exclude"):
        tr.restore(session, {"w": 1}, exlude="w")
    with pytest.raises(tr.UsageError, match="Did you mean rename"):
        tr.rewrite({"w": 1}, "out/", renam="w=v")


def test_type_checkers_see_the_names_that_exist():
    statements = nodes(tr, ast.ImportFrom)
    seen = {alias.name for node in statements for alias in node.names if alias.asname == alias.name}
    assert {*seen, *errors.__all__} == {*tr.__all__, "errors", "restore_flags", "slim"}
    assert dir(tr) == sorted(tr.__all__)


def test_tensorflows_objects_satisfy_the_protocols(graph, session, either_kind):
    """mypy cannot tell, because TensorFlow ships no types."""
    variable = tf.get_variable("w", [2])
    parts = tf.get_variable("p", [4], partitioner=tf.fixed_size_partitioner(2))
    with tf.train.MonitoredSession() as monitored:
        for protocol, instances in {
            argument_types.Graph: [graph],
            argument_types.Session: [session, monitored],
            argument_types.Variable: [variable, *parts],
            argument_types.TensorLike: [parts, variable.initial_value],
            argument_types.Named: [variable.op, tf.get_variable_scope()],
        }.items():
            members = [name for name in dir(protocol) if not name.startswith("_")]
            assert members
            assert [(i, m) for i in instances for m in members if not hasattr(i, m)] == []
