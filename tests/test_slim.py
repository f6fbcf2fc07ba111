import importlib
import inspect
import random

import numpy as np
import pytest
import tf_slim
from tf_slim.ops import variables as oracle

from tests.support import stock
from tests.support.stock import assert_same, bits, declare, floats, live, save, tf
from tf1_restore import slim

WORDS = ["conv1", "conv10", "conv", "w", "my_w", "Adam", "a.b", "aXb", "net"]
READERS = ("list_variables", "load_variable", "load_checkpoint")


@pytest.mark.parametrize("name", slim.__all__)
def test_signatures_are_slims(name):
    if name in READERS and not stock.TF1:
        pytest.skip("only tf.contrib has it")

    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    module = importlib.import_module("tensorflow.contrib.framework") if name in READERS else oracle
    theirs = getattr(module, name)
    assert parameters(getattr(slim, name)) == parameters(theirs)


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except (ValueError, TypeError) as error:
        return ValueError if isinstance(error, ValueError) else TypeError
    return [id(item) for item in result] if isinstance(result, list) else id(result)


@pytest.mark.parametrize("seed", range(8))
def test_selections_are_slims(graph, seed):
    rng = random.Random(seed)

    def name():
        return "/".join(rng.choices(WORDS, k=rng.randint(1, 3)))

    def pattern():
        return rng.choice(
            [name(), name(), rng.choice(WORDS), "", ".*w", "w$", "w:0", "conv|net", "net/"]
        )

    def patterns():
        return rng.choice([None, [], "net", *([pattern() for _ in range(n)] for n in (1, 1, 2, 3))])

    for unique in sorted({name() for _ in range(30)}):
        collections = rng.choice([None, ["variables", "model_variables"], ["local_variables"]])
        partitioner = tf.fixed_size_partitioner(2) if rng.random() < 0.2 else None
        tf.get_variable(
            unique,
            [2],
            trainable=rng.random() < 0.7,
            collections=collections,
            partitioner=partitioner,
        )
    everything = tf.global_variables()
    for _ in range(150):
        scope, suffix = (rng.choice([None, pattern()]) for _ in range(2))
        scope = rng.choice([scope, scope, tf.VariableScope(False, "net")])
        calls = {
            f"get{kind}_variables": (scope, suffix)
            for kind in ("", "_model", "_trainable", "_local")
        }
        calls.update(
            get_variables_by_name=(rng.choice(WORDS), scope),
            get_variables_by_suffix=(pattern(), scope),
            get_unique_variable=(rng.choice([name(), rng.choice(everything).op.name]),),
            get_variables_to_restore=(patterns(), patterns()),
            filter_variables=(everything, patterns(), patterns(), rng.random() < 0.5),
        )
        for function, arguments in calls.items():
            expected = outcome(getattr(oracle, function), *arguments)
            assert outcome(getattr(slim, function), *arguments) == expected, (function, arguments)
    assert list(map(slim.get_variable_full_name, everything)) == list(
        map(oracle.get_variable_full_name, everything)
    )


@pytest.mark.parametrize("scope", [None, tf.VariableScope(False, "net")])
def test_an_exclude_need_not_be_text(graph, scope):
    declare(floats(net__w=(1,), head__w=(1,)))
    expected = outcome(oracle.get_variables_to_restore, None, [scope])
    assert outcome(slim.get_variables_to_restore, None, [scope]) == expected


def test_an_exclude_in_the_wrong_case_is_refused_and_an_absent_scope_is_fine(graph, caplog):
    declare(floats(Net__conv__w=(1,), Net__Logits__w=(1,)))
    with pytest.raises(ValueError, match="Did you mean Net/Logits"):
        slim.get_variables_to_restore(exclude=["Net/logits"])
    assert len(slim.get_variables_to_restore(exclude=["Net/Logits", "Net/AuxLogits"])) == 1
    assert not caplog.text


@pytest.mark.parametrize(
    "assign",
    [
        lambda session, *arguments: slim.assign_from_checkpoint_fn(*arguments)(session),
        lambda session, *arguments: session.run(*slim.assign_from_checkpoint(*arguments)),
    ],
)
def test_a_part_of_a_layer_is_refused(tmp_path, session, assign):
    variables = declare(floats(fc__weights=(2, 3)))
    with pytest.raises(ValueError, match="fc/biases"):
        assign(
            session, save(tmp_path / "m", floats(fc__weights=(2, 3), fc__biases=(3,))), variables
        )


def test_a_dead_pattern_logs_a_warning(graph, caplog):
    variables = declare(floats(net__logits__w=(1,)))
    assert len(slim.get_variables_to_restore(exclude=["logits"])) == 1
    assert slim.filter_variables(variables, ["typo"]) == []
    assert "'logits' matches nothing" in caplog.text and "'typo' matches none" in caplog.text


def by_op(session, path, var_list, **arguments):
    session.run(*slim.assign_from_checkpoint(path, var_list, **arguments))


def by_fn(session, path, var_list, **arguments):
    slim.assign_from_checkpoint_fn(path, var_list, **arguments)(session)


@pytest.mark.parametrize("assign", [by_op, by_fn])
def test_assigning_from_a_checkpoint(tmp_path, session, either_kind, assign):
    values = floats(w=(2,), e=(4,), old=(2,), long=(9,))
    w, new = declare(floats(w=(2,), new=(2,)))
    e = tf.get_variable("e", [4], partitioner=tf.fixed_size_partitioner(2))
    path = save(tmp_path / "m", values) + ".index"
    with pytest.raises(ValueError if assign is by_op else tf.errors.NotFoundError, match="new"):
        assign(session, path, tf.global_variables())
    with pytest.raises(ValueError, match=r"\[9\]"):
        assign(session, path, {"long": new})
    assign(session, path, tf.global_variables(), ignore_missing_vars=True)
    assign(session, tmp_path, {"old": new})
    restored = session.run({"w": w, "old": new, "e": tf.convert_to_tensor(e)})
    assert_same({**restored, "long": values["long"]}, values)


def test_the_callback_keeps_slims_other_habits(tmp_path, session):
    variables, path = declare(floats(w=(2, 3))), save(tmp_path / "m", floats(w=(6,)))
    by_fn(session, path, variables, reshape_variables=True)
    assert bits(live(session)["w"]) == bits(floats(w=(6,))["w"].reshape(2, 3))
    assert slim.assign_from_checkpoint_fn(path, {"x": variables[0]}, True) is None
    with pytest.raises(ValueError, match="empty"):
        slim.assign_from_checkpoint_fn(path, [])


def test_assigning_from_values_agrees_with_slim(session, either_kind):
    from tf1_restore.storage.tensors.arrays import owned_copy

    declare(floats(conv1=(40, 40), conv10__w=(2,)))
    results = []
    for module in (tf_slim, slim):
        values = {"conv1": owned_copy(np.arange(1600.0), "float32"), "conv10": np.float32([1, 2])}
        session.run(tf.global_variables_initializer())
        module.assign_from_values_fn(values)(session)
        results.append(live(session))
        for name in ("conv", "nothing"):
            with pytest.raises(ValueError):
                module.assign_from_values({name: np.zeros(2)})
    values["conv1"][:] = 0
    assert_same(live(session), results[0])


def test_the_readers_agree_with_tensorflows(tmp_path):
    path = save(
        tmp_path / "m", {**floats(w=(2,)), "step": np.int64(3), "text": np.array(b"a", object)}
    )
    ours, theirs = slim.load_checkpoint(tmp_path), tf.train.load_checkpoint(path)
    assert slim.list_variables(tmp_path) == tf.train.list_variables(path)
    assert ours.get_variable_to_dtype_map() == theirs.get_variable_to_dtype_map()
    for name in ("w:0", "step", "text"):
        value, expected = slim.load_variable(path, name), tf.train.load_variable(path, name)
        assert (type(value), bits(value)) == (type(expected), bits(expected))
    assert not ours.has_tensor("x") and b"w (float32) [2]" in ours.debug_string()
    with pytest.raises(tf.errors.NotFoundError):
        ours.get_tensor("x")
