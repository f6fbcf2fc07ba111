import builtins
import hashlib
import importlib
import inspect
import json
from inspect import Parameter

import pytest
from absl import flags

import tf1_restore as tr
from tests.support.stock import tf
from tests.surface import released
from tests.surface.released import KEYWORDS, RECORD
from tf1_restore import errors, restore_flags

MODULES = ["tf1_restore", "tf1_restore.restore_flags", "tf1_restore.slim"]


def test_the_record_is_the_released_one():
    """If this fails, restore the file. Something new needs no entry there."""
    digest = hashlib.sha256(json.dumps(RECORD).encode()).hexdigest()
    assert digest == "df9d346afd3e7568fa276bf61ed1609ab522fd0a8003d549fafc7f33748ee065"


def breaks(line, function, keywords=()):
    """How `function` departs from a recorded line such as `f(a, *, b=1, **options)`."""
    name, scope = line.partition("(")[0], {"FLAGS": flags.FLAGS}
    exec(f"def {line}: pass".replace("'FLAGS'", "FLAGS"), scope)
    old, new = (dict(inspect.signature(each).parameters) for each in (scope[name], function))
    hidden = {keyword: it for keyword, it in dict(keywords).items() if keyword not in old}
    takes_any = any(each.kind == Parameter.VAR_KEYWORD for each in new.values())
    for position, was in enumerate(old.values()):
        now = new.get(was.name)
        if was.kind == Parameter.VAR_KEYWORD:
            if not (hidden or takes_any):
                yield f"**{was.name} is gone"
        elif now is None or (now.kind, repr(now.default)) != (was.kind, repr(was.default)):
            yield f"{was} is now {now}"
        elif was.kind != Parameter.KEYWORD_ONLY and list(new).index(was.name) != position:
            yield f"{was.name} has moved"
    for keyword, default in hidden.items():
        # None has always meant that an option is not given.
        if not (new[keyword].default in (default, None) if keyword in new else takes_any):
            yield f"{keyword}={default!r} is now {new.get(keyword)}"
    for now in new.values():
        variadic = now.kind in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
        if now.name not in old and now.default is Parameter.empty and not variadic:
            yield f"{now.name} is new, and required"


@pytest.mark.parametrize(
    ("today", "sound"),
    [
        (lambda a, b=1, *, c=False: 0, True),
        (lambda a, b=1, new=0, *, more=0, c=False, **rest: 0, True),
        (lambda a, *, c=False: 0, False),
        (lambda a, b=2, *, c=False: 0, False),
        (lambda a, b=1, *, c=0: 0, False),
        (lambda a, new=0, b=1, *, c=False: 0, False),
        (lambda a, *, b=1, c=False: 0, False),
        (lambda a, b=1, *, c=False, new: 0, False),
    ],
)
def test_a_signature_may_only_grow(today, sound):
    assert (list(breaks("f(a, b=1, *, c=False)", today)) == []) == sound


@pytest.mark.parametrize("name", MODULES)
def test_functions_and_classes(name):
    module = importlib.import_module(name)
    for line in RECORD[name]:
        public, is_called, _ = line.partition("(")
        item = getattr(module, public)
        assert public in module.__all__
        assert not is_called or list(breaks(line, item, KEYWORDS.get(public, ()))) == [], line


@pytest.fixture(scope="module")
def results(files):
    """One of each type that a program receives."""
    a, b = files / "a", files / "b"
    checkpoint, model = tr.open_checkpoint(a), tr.import_meta_graph(a)
    summary, difference, report = next(tr.summarize(a)), tr.diff(a, b), tr.check(b)
    description, plan = tr.describe_graph(a), tr.plan_restore(b, a)
    with model:
        yield {
            "Checkpoint": checkpoint,
            "Entry": checkpoint.index["w"],
            "ImportedModel": model,
            "Restorer": tr.Restorer(a, model.graph),
            "Frozen": tr.freeze(a, outputs="y"),
            "Plan": plan,
            "Problem": plan.problems[0],
            "Tensor": tr.list_tensors(a)[0],
            "Summary": summary,
            "Statistics": summary.statistics,
            "Difference": difference,
            "Reshaped": difference.reshaped[0],
            "Changed": difference.changed[0],
            "CheckReport": report,
            "Finding": report.findings[0],
            "GraphDescription": description,
            "Input": description.inputs[0],
        }


@pytest.mark.parametrize(
    "name", ["Checkpoint", "Entry", "Restorer", "Plan", "ImportedModel", *released.FIELDS]
)
def test_members(results, name):
    lines = released.FIELDS.get(name) or RECORD[name]
    for line in lines.split() if isinstance(lines, str) else lines:
        member, is_called, _ = line.partition("(")
        found = getattr(results[name], member)
        if is_called:
            bound = line.replace("(self, ", "(").replace("(self", "(")
            keywords = released.SCAFFOLD if member == "scaffold" else ()
            assert list(breaks(bound, found, keywords)) == []
        else:
            assert callable(found) == (member == "init_fn"), line


def training_flags(*arguments):
    flag_values = flags.FlagValues()
    restore_flags.define(flag_values=flag_values)
    for name in ("checkpoint_path", "init_checkpoint"):
        flags.DEFINE_string(name, None, "", flag_values=flag_values)
    flag_values(["train.py", *arguments])
    return flag_values


@pytest.mark.parametrize("name", KEYWORDS)
def test_each_keyword_is_accepted(files, tmp_path, session, monkeypatch, name):
    monkeypatch.setattr("sys.argv", ["train.py"])
    source, output = files / "a", tmp_path / "out"
    session.run(tf.get_variable("w", [2], collections=["variables", "model_variables"]).initializer)
    tf.get_variable("changed", [2])
    keywords = KEYWORDS[name]
    if name in restore_flags.__all__:
        flag = {"from_slim_flags": "checkpoint_path", "from_bert_flags": "init_checkpoint"}
        given = training_flags(f"--{flag.get(name, 'restore_from')}={source}")
        assert getattr(restore_flags, name)(flag_values=given, **keywords).plan.restored
        return
    with tr.import_meta_graph(source) as model:
        arguments = {
            "copy_variables": lambda: (model.session, session),
            "restore": lambda: (session, source),
            "diff": lambda: (source, source),
            "plan_restore": lambda: (source, source),
            "export": lambda: (source, f"{output}.npz"),
            "rewrite": lambda: (source, output),
            "rename": lambda: (source, output, "gone", "here"),
        }
        result = getattr(tr, name)(*arguments.get(name, lambda: (source,))(), **keywords)
    assert result is not None


def test_each_keyword_of_a_scaffold_is_accepted(files, graph):
    tf.get_variable("w", [2])
    assert isinstance(tr.Restorer(files / "a").scaffold(**released.SCAFFOLD), tf.train.Scaffold)


def test_options_and_their_choices(files):
    assert sorted(released.OPTIONS) == sorted(RECORD["options"].split())
    for option, choices in released.CHOICES.items():
        for choice in choices:
            assert tr.plan_restore(files / "c", files / "c", **{option: choice}).restored
            assert (
                training_flags(f"--restore_{option}={choice}")[f"restore_{option}"].value == choice
            )


def test_training_flags():
    flag_values = training_flags()
    switches = {"cast", "dry_run", "ema", "feed", "training_state"}
    for name in RECORD["training flags"].split():
        option, flag = name[len("restore_") :], flag_values[name]
        assert flag.boolean == (option in switches)
        assert (flag.value or None) == (released.OPTIONS.get(option) or None)


@pytest.mark.parametrize("name", released.ERRORS)
def test_each_error_is_caught_by_the_same_clauses(name):
    clauses = {each: getattr(errors, each) for each in released.ERRORS}
    clauses.update({each: getattr(builtins, each) for each in ("ValueError", "ImportError")})
    catching = {each for each, kind in clauses.items() if issubclass(clauses[name], kind)}
    assert catching == {name, *released.ERRORS[name].split()}
    assert (
        issubclass(clauses[name], Exception) and getattr(tr, name, clauses[name]) is clauses[name]
    )
