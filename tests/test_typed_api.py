"""What type checkers are told agrees with what runs. tests/type_checked_uses.py has the rest."""

import ast
import inspect
import pydoc
from pathlib import Path

import pytest

import tf1_restore as tr
from scripts.python_reference import keywords, parameters, public_names
from tests.support.stock import tf
from tf1_restore import errors, restore_flags
from tf1_restore.core import argument_types
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form, RestoreKeywords

CALLS = {
    name: item.__init__ if inspect.isclass(item) else item
    for name, item in public_names()
    if parameters(item) is not None
}


def nodes(module, kind):
    tree = ast.parse(Path(module.__file__).read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def optional_names(item):
    """The arguments that a call may leave out, with those that its `**` parameter stands for."""
    *named, rest = parameters(item)
    return {*(p.name for p in named if p.default is not p.empty), *keywords(item, rest)}


def test_each_options_form_and_default_suit_its_type():
    for name in RESTORE_OPTIONS:
        option, hint = OPTIONS[name], repr(RestoreKeywords.__annotations__[name].__origin__)
        assert ("bool" in hint) == (option.form is Form.SWITCH), name
        assert ("Literal" in hint) == (option.form is Form.CHOICE), name
        assert option.default in (None, *option.choices), name


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        (tr.rename, tr.rewrite),
        (tr.copy_variables, tr.restore),
        (restore_flags.restorer, tr.Restorer),
        (restore_flags.from_slim_flags, tr.Restorer),
        (restore_flags.from_bert_flags, tr.Restorer),
    ],
)
def test_a_call_that_passes_keywords_on_is_typed_to_take_them_all(outer, inner):
    assert optional_names(outer) >= optional_names(inner)


def test_no_public_parameter_is_any():
    for name, function in CALLS.items():
        annotations = {k: v for k, v in function.__annotations__.items() if k != "return"}
        assert "Any" not in str(annotations), name


@pytest.mark.parametrize("item", [tr.restore, tr.Restorer, tr.Part, tr.rewrite, tr.list_tensors])
def test_help_says_where_the_options_are(item):
    assert "docs/options.md" in pydoc.plain(pydoc.render_doc(item))


@pytest.mark.parametrize("name", ["_target_session", "_choose_variables", "_dry_run"])
def test_there_are_no_private_keywords(graph, name):
    with pytest.raises(tr.UsageError, match=f"There is no option '{name}'"):
        tr.Restorer({"w": 1}, **{name: None})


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
    saver = tf.train.Saver()
    with tf.train.MonitoredSession() as monitored:
        for protocol, instances in {
            argument_types.Graph: [graph],
            argument_types.Session: [session, monitored],
            argument_types.Variable: [variable, *parts],
            argument_types.TensorLike: [parts, variable.initial_value],
            argument_types.Tensor: [variable.initial_value],
            argument_types.Operation: [variable.op],
            argument_types.DType: [variable.dtype],
            argument_types.Saver: [saver],
            argument_types.Scaffold: [tf.train.Scaffold()],
            argument_types.Named: [variable.op, tf.get_variable_scope()],
        }.items():
            members = [name for name in dir(protocol) if not name.startswith("_")]
            assert members
            assert [(i, m) for i in instances for m in members if not hasattr(i, m)] == []
