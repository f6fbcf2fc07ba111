import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.places import corpus
from tests.support.stock import assert_same, bits, declare, floats, live, save, tf
from tests.test_restore_flags import from_flags


def restored(session, source, **options):
    restorer = tr.Restorer(source, **options)
    restorer.restore(session)
    restorer.verify(session)
    assert tr.Plan.from_json(restorer.plan.to_json()) == restorer.plan
    return restorer


@pytest.mark.parametrize("initialized", [False, True])
def test_overlap_keeps_fresh_values_elsewhere(session, either_kind, initialized):
    w = tf.get_variable("logits/w", [2, 4], initializer=tf.random_uniform_initializer(5, 6))
    tf.train.ExponentialMovingAverage(0.9).apply([w])
    if initialized:
        w.load(np.full((2, 4), 5.5), session)
    old = floats(logits__w=(3, 2))
    restorer = restored(session, old, overlap="logits")
    value, shadow = live(session).values()
    assert bits(value[:, :2]) == bits(old["logits/w"][:2]) and bits(shadow) == bits(value)
    assert (value[:, 2:] >= 5).all() and (value[:, 2:] == 5.5).all() == initialized
    assert "overlap copied from [3, 2] to [2, 4]" in str(restorer.plan)
    w.load(value + np.float32([0, 1, 0, 0]), session)
    with pytest.raises(tr.Error, match="logits/w"):
        restorer.verify(session)


def test_only_the_named_variables_may_change_shape(graph):
    declare(floats(a=(3,), b=(3,), c=(3, 1)))
    with pytest.raises(tr.PlanError) as caught:
        tr.Restorer(floats(a=(2,), b=(2,), c=(2,)), overlap="a,c")
    assert caught.value.plan.problems[0].names == ("b", "c")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("parts", [1, 2])
def test_a_vocabulary_agrees_with_warm_start(tmp_path, axis, parts):
    old, new = tmp_path / "old.txt", tmp_path / "new.txt"
    old.write_text("a\nb\nc\n1\nA\n")
    new.write_text("c\n1\n01\na\nb\nz\n")
    shape = [(6, 2), (2, 6)][axis]
    source = save(tmp_path / "m", floats(e=[(5, 2), (2, 5)][axis]), slices={"e": (0, [1])})
    results = []

    def backup(shape, **_):
        return tf.fill(shape, 9.0)

    for ours in (False, True):
        with tf.Graph().as_default(), tf.Session() as session:
            partitioner, nines = tf.fixed_size_partitioner(parts), tf.constant_initializer(9)
            joined = tf.convert_to_tensor(
                tf.get_variable("e", shape, initializer=nines, partitioner=partitioner)
            )
            if ours:
                old.write_bytes(b"\xef\xbb\xbf" + old.read_bytes().replace(b"\n", b"\r\n"))
                plan = restored(session, source, vocabulary={"e": (old, new)}).plan
            else:
                info = tf.train.VocabInfo(
                    str(new), 6, 0, str(old), backup_initializer=backup, axis=axis
                )
                tf.train.warm_start(source, var_name_to_vocab_info={"e": info})
                session.run(tf.global_variables_initializer())
            results.append(session.run(joined))
    assert bits(results[0]) == bits(results[1]) and "4 tokens kept, 2 new, 1 dropped" in str(plan)


def test_a_vocabulary_of_equal_size_is_still_applied_and_needs_a_clear_axis(tmp_path, session):
    old, new = tmp_path / "old.txt", tmp_path / "new.txt"
    old.write_text("a\nb")
    new.write_text("b\na")
    values = floats(square=(2, 2), oov=(3,))
    declare(values, initializer=tf.zeros_initializer())
    for name, message in (("square", "several axes"), ("oov", "extra rows")):
        with pytest.raises(tr.PlanError, match=message):
            tr.Restorer(values, vocabulary={name: (old, new)})
    restored(session, values, vocabulary={"square,oov": (old, new, -1)})
    assert_same(
        live(session),
        {"square": values["square"][:, ::-1], "oov": np.float32([*values["oov"][1::-1], 0])},
    )


def test_likely_slips_in_a_vocabulary_are_refused(tmp_path, session):
    old, new = tmp_path / "old.txt", tmp_path / "new.txt"
    old.write_text(" \na \na\nb\n")
    values, options = floats(e=(4,)), {"vocabulary": {"e": (old, new)}}
    declare(values)
    new.write_text("a\n \na \nc\n")
    assert not tr.restore(session, values, **options).warnings
    new.write_text("a\n \na \nb \n")
    with pytest.raises(tr.PlanError, match="'b ' is not 'b'"):
        tr.restore(session, values, **options)
    assert tr.restore(session, values, on_unmatched="warn", **options).restored
    new.write_bytes("a\r\r\n \r\r\na \r\r\n\ufeffb\r\r\n".encode())
    with pytest.raises(tr.PlanError, match=r"'\\ufeffb' is not 'b'"):
        tr.restore(session, values, **options)
    new.write_text("a 9\nb\t-1.5\nc 3\nd 1\n")
    with pytest.raises(tr.PlanError, match="(?s)because of a count.*begin with ' ' and 'a 9'"):
        tr.restore(session, values, **options)
    new.write_text("a\n \na \nb\n  \n")
    with pytest.raises(tr.PlanError, match="a last line that is only spaces"):
        tr.restore(session, values, **options)


@pytest.mark.parametrize("channels", [1, 2, 4, 6])
def test_input_channels_keep_the_response_to_a_grey_image(session, channels):
    old, grey = floats(conv=(3, 3, 3, 5)), floats(x=(1, 4, 4, 1))["x"]
    kernel = tf.get_variable("conv", [3, 3, channels, 5])
    restored(session, old, input_channels="conv")
    before, after = (
        tf.nn.conv2d(grey.repeat(n, 3), k, [1] * 4, "SAME")
        for n, k in ((3, old["conv"]), (channels, kernel))
    )
    np.testing.assert_allclose(*session.run([before, after]), atol=1e-5)


def test_weights_from_pytorch_through_the_flags(tmp_path, session):
    old = floats(conv__weight=(5, 3, 2, 2), conv__bias=(5,), fc__weight=(4, 4), head__weight=(2, 5))
    np.savez(tmp_path / "t.npz", **old)
    declare(
        floats(
            conv__kernel=(2, 2, 1, 5), conv__bias=(5,), fc__kernel=(4, 4), head__kernel=(1, 1, 5, 2)
        )
    )
    flags = [
        "from=" + str(tmp_path / "t.npz"),
        "rename=weight=kernel",
        "transpose=conv=2,3,1,0",
        "transpose=fc,head",
        "reshape=head",
        "input_channels=conv",
    ]
    restorer = from_flags(*(f"--restore_{flag}" for flag in flags))
    restorer.restore(session)
    restorer.verify(session)
    values = live(session)
    np.testing.assert_allclose(
        values["conv/kernel"][:, :, 0], old["conv/weight"].sum(1).transpose(1, 2, 0), atol=1e-6
    )
    assert bits(values["fc/kernel"]) == bits(old["fc/weight"].T)
    assert bits(values["head/kernel"][0, 0]) == bits(old["head/weight"].T)
    with pytest.raises(tr.PlanError, match="applies to no variable"):
        from_flags(*(f"--restore_{flag}" for flag in flags), "--restore_transpose=bias=0,1,2")


def test_several_sources_give_one_plan_and_one_restore(tmp_path, session, either_kind):
    first, second = floats(1, enc__w=(2,), dec__w=(2,)), floats(2, net__w=(2,))
    declare({**first, **floats(logits=(1,))})
    session.run(tf.global_variables_initializer())
    before, path = live(session), save(tmp_path / "m", second)
    decoder = tr.Part(path, rename="net=dec")
    with pytest.raises(tr.PlanError, match="dec/w: sources 1 and 2"):
        tr.Restorer([first, decoder], exclude="logits")
    restorer = tr.Restorer([tr.Part(first, exclude="dec"), decoder], exclude="logits")
    data = next(tmp_path.glob("m.data*"))
    good = data.read_bytes()
    data.write_bytes(bytes(8))
    with pytest.raises(tr.CheckpointError):
        restorer.restore(session)
    assert_same(live(session), before)
    data.write_bytes(good)
    restorer.restore(session)
    assert_same(live(session), {**before, "enc/w": first["enc/w"], "dec/w": second["net/w"]})
    with pytest.raises(tr.PlanError, match="1 variable is missing"):
        tr.Restorer([tr.Part(first, exclude="dec"), decoder])


def test_one_checkpoint_into_two_towers_through_the_flags(tmp_path, session):
    values = floats(w=(2,))
    declare(floats(left__w=(2,), right__w=(2,)))
    path = save(tmp_path / "m", values)
    also = f"--restore_also={path} --rename==right"
    from_flags(f"--restore_from={path}", "--restore_rename==left", also).restore(session)
    assert_same(live(session), {"left/w": values["w"], "right/w": values["w"]})


def test_a_real_checkpoint_with_old_rnn_names(session):
    if stock.TF1:
        cells = tf.nn.rnn_cell
    elif tf.__version__ < "2.16":
        from keras.src.layers.rnn import legacy_cells as cells
    else:
        from tf_keras.src.layers.rnn import legacy_cells as cells
    stack = cells.MultiRNNCell([cells.BasicLSTMCell(128) for _ in range(2)])
    inputs = tf.one_hot([1], 65)
    with tf.variable_scope("rnn"):
        output, _ = stack(inputs, stack.zero_state(1, tf.float32))
    source = corpus("charrnn_old_names")
    with pytest.raises(tr.PlanError, match="rename_preset=old_rnn"):
        tr.Restorer(source)
    assert len(restored(session, source, rename_preset="old_rnn").plan.restored) == 4
    stored = tr.open_checkpoint(source).read("rnn/multi_rnn_cell/cell_1/basic_lstm_cell/weights")
    assert bits(session.run(stack.weights[2])) == bits(stored) and session.run(output).any()


def test_a_shared_exclude_serves_every_source_and_lives_if_one_has_it(graph):
    declare(floats(enc=(1,), dec=(1,), head=(1,)))
    sources = [floats(enc=(1,), logits=(1,)), floats(dec=(1,), head=(1,))]
    assert tr.Restorer(sources, exclude=iter(["head", "logits"])).plan.restored == ("enc", "dec")
