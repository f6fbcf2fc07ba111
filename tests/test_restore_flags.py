import codecs
import os
import shutil

import numpy as np
import pytest
from absl import flags

import tf1_restore as tr
from tests.support.stock import assert_same, declare, floats, live, save, save_graph, tf
from tf1_restore import restore_flags

VALUES = floats(a__w=(2,), b__w=(2,), c__w=(2,))


@pytest.fixture
def source(tmp_path, graph):
    declare(VALUES)
    return f"--restore_from={save(tmp_path / 'm', VALUES)}"


def from_flags(*arguments, prefix="", **defaults):
    """Parses as `tf.app.run` does, which lets unknown flags through."""
    flag_values, argv = flags.FlagValues(), ["train.py", *arguments]
    restore_flags.define(prefix, flag_values)
    flag_values(argv, known_only=True)
    return restore_flags.restorer(flag_values=flag_values, argv=argv, **defaults)


@pytest.mark.parametrize(
    ("arguments", "restored"),
    [
        (["--exclude=a,"], "b/w c/w"),
        (["--exclude=a", "--exclude", "b"], "c/w"),
        (["--restore_scopes=", "--exclude="], "a/w b/w c/w"),
        (["--restore_scopes=a, b", "--restore_match=slim"], "a/w b/w"),
        (["--restore_scopes=b", "--restore_rename=a=b", "--learning_rate=1"], "b/w"),
    ],
)
def test_flags_become_options(source, arguments, restored):
    assert " ".join(from_flags(source, *arguments).plan.restored) == restored


def test_a_dry_run_leaves_a_copied_runs_state_file_alone(source, session, tmp_path):
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, str(tmp_path / "run" / "model"))
    state = shutil.copytree(tmp_path / "run", tmp_path / "copy") / "checkpoint"
    before = state.read_text()
    with pytest.raises(SystemExit):
        from_flags(source, "--restore_dry_run", train_dir=state.parent)
    assert state.read_text() == before
    from_flags(source, train_dir=state.parent)
    assert state.read_text() != before


def test_excludes_in_code_and_in_flags_add_up(source):
    assert from_flags(source, "--exclude=a", exclude=["b"]).plan.restored == ("c/w",)


def test_without_a_source_the_restorer_is_falsy_and_its_scaffold_initializes(source):
    restorer = from_flags("--exclude=", exclude="logits")
    assert not restorer and restorer.plan.restored == ()
    with tf.train.MonitoredTrainingSession(scaffold=restorer.scaffold()) as session:
        assert len(live(session)) == 3


def test_filters_without_a_source_are_an_error(source):
    with pytest.raises(tr.Error, match="--exclude is set, but --restore_from is not"):
        from_flags("--exclude=a")


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("exlude", "exclude"),
        ("restore_scope", "restore_scopes"),
        ("restore-from", "restore_from"),
        ("restore_exclude", "exclude"),
        ("restore_exlude", "exclude"),
        ("include", "restore_scopes"),
    ],
)
def test_near_misses_are_caught(source, tmp_path, wrong, right):
    (tmp_path / "flags").write_text(f"--{wrong}=a\n")
    for argument in (f"--{wrong}=a", f"--flagfile={tmp_path / 'flags'}"):
        with pytest.raises(tr.Error, match=f"--{wrong}. Did you mean --{right}"):
            from_flags(source, argument)


def test_a_word_that_absl_passes_over_is_named(source, tmp_path, caplog):
    (tmp_path / "flags").write_text("exclude = a\n")
    for arguments in ([source[2:]], [source, "--restore_cast", f"--flagfile={tmp_path / 'flags'}"]):
        with pytest.raises(tr.Error, match="has no dashes"):
            from_flags(*arguments)
    from_flags(source, "--theirs", "exclude=a", "--exclude=a", "data.txt", "--exclude", "b,")
    assert not caplog.text


@pytest.mark.parametrize(
    "arguments",
    [
        "--exclude=a, b",
        "--exclude a, b",
        "--exclude=a ,b",
        "--exclude a b",
        "--exclude= a",
        "--restore_scopes=a b",
        "--restore_cast false",
        "--restore_ema false",
        "--norestore_cast True",
    ],
)
def test_a_word_that_was_meant_for_a_flag_is_refused(source, arguments):
    with pytest.raises(tr.Error, match="is not part of|takes no separate value"):
        from_flags(source, *arguments.split())


@pytest.mark.parametrize(
    "arguments", ["--exclude a train", "b --exclude=a", "--exclude=a --restore_cast data/"]
)
def test_a_trainers_own_argument_is_left_to_it(source, caplog, arguments):
    assert from_flags(source, *arguments.split()).plan.restored == ("b/w", "c/w")
    assert not caplog.text


def test_a_clash_shows_the_way_out_and_defines_nothing(source):
    flag_values = flags.FlagValues()
    flags.DEFINE_string("exclude", "theirs", "", flag_values=flag_values)
    with pytest.raises(tr.Error, match=r"--exclude.*prefix="):
        restore_flags.define(flag_values=flag_values)
    assert list(flag_values) == ["exclude"]
    for _ in range(2):
        restore_flags.define("ft_", flag_values)
    flag_values(["train.py", source.replace("--", "--ft_", 1), "--ft_exclude=a", "--exclude=b"])
    assert restore_flags.restorer(flag_values=flag_values).plan.restored == ("b/w", "c/w")


def test_a_fix_is_spelt_with_the_prefix(source):
    tf.get_variable("new", [7])
    with pytest.raises(tr.PlanError, match="--ft_restore_on_missing=skip"):
        from_flags(source.replace("--", "--ft_", 1), prefix="ft_")


def test_undefined_or_unparsed_flags_are_an_error(graph):
    flag_values = flags.FlagValues()
    with pytest.raises(tr.Error, match=r"define\(\)"):
        restore_flags.restorer(flag_values=flag_values)
    restore_flags.define(flag_values=flag_values)
    with pytest.raises(tr.Error, match="not parsed"):
        restore_flags.restorer(flag_values=flag_values)
    assert "restore_from" not in flags.FLAGS


@pytest.mark.parametrize(("exclude", "status", "text"), [("a", 0, "2 of 3"), ("z", 1, "1 problem")])
def test_dry_run_prints_the_plan_and_exits(source, capsys, exclude, status, text):
    with pytest.raises(SystemExit) as caught:
        from_flags(source, f"--exclude={exclude}", "--restore_dry_run")
    assert caught.value.code == status and text in capsys.readouterr().out


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize(
    "line", ["--exclude=a", "  --exclude = a ", "--exclude a", '--exclude="a"']
)
def test_flag_files_as_people_save_them(source, tmp_path, mark, line):
    path = tmp_path / "flags"
    path.write_bytes(mark + f"{line}\r\n\r\n# note\r\n{source} \r\n".encode())
    assert from_flags(f"--flagfile={path}", "--exclude=b").plan.restored == ("c/w",)


def test_a_flag_file_is_read_once_as_absl_reads_it(source, tmp_path, monkeypatch):
    text = codecs.BOM_UTF8 + f"--exclude=a\n{source}\n".encode()
    (tmp_path / "flags").write_bytes(text)
    reading, writing = os.pipe()
    os.write(writing, text)
    os.close(writing)
    for path in ("flags", f"/dev/fd/{reading}"):
        monkeypatch.chdir(tmp_path)
        flag_values, argv = flags.FlagValues(), ["train.py", "--flagfile=", f"--flagfile={path}"]
        restore_flags.define("", flag_values)
        flag_values(argv, known_only=True)
        os.chdir("/")
        restorer = restore_flags.restorer(flag_values=flag_values, argv=argv)
        assert restorer.plan.restored == ("b/w", "c/w")
    os.close(reading)


def legacy_flags(**values):
    flag_values = flags.FlagValues()
    for name, value in values.items():
        define = flags.DEFINE_bool if isinstance(value, bool) else flags.DEFINE_string
        define(name, value, "", flag_values=flag_values)
    flag_values.mark_as_parsed()
    return flag_values


def test_slims_flags_keep_their_meaning(tmp_path, graph):
    model = floats(net__fc1__w=(1,), net__fc10__w=(1,), net__conv__w=(1,), net__new=(1,))
    declare(model, collections=["variables", "model_variables"])
    declare(floats(other=(1,)))
    del model["net/new"]
    given = {
        "checkpoint_path": save(tmp_path / "m", {**model, **floats(other=(1,))}),
        "checkpoint_exclude_scopes": "net/fc1, net/AuxLogits,",
    }
    with pytest.raises(tr.PlanError, match="net/new"):
        restore_flags.from_slim_flags(legacy_flags(**given))
    restorer = restore_flags.from_slim_flags(legacy_flags(**given, ignore_missing_vars=True))
    assert restorer.plan.restored == ("net/conv/w",) and len(restorer.plan.warnings) == 1
    assert not restore_flags.from_slim_flags(legacy_flags(checkpoint_path=None))


@pytest.mark.parametrize(
    "scopes", ["Net/logits", "Net/Logit5,Net/Aux", "Logits,Net/Aux", "Net/logits,Net/Aux", "Other"]
)
def test_a_slip_in_slims_scopes_is_refused(tmp_path, graph, scopes):
    model = floats(Net__conv__w=(1,), Net__Logits__w=(1,), Net__Aux__w=(1,))
    declare(model, collections=["variables", "model_variables"])
    given = {"checkpoint_path": save(tmp_path / "m", model), "checkpoint_exclude_scopes": scopes}
    with pytest.raises(tr.PlanError, match="matches nothing"):
        restore_flags.from_slim_flags(legacy_flags(**given))
    given["checkpoint_exclude_scopes"] = "Net/Logits,Net/AuxLogits"
    plan = restore_flags.from_slim_flags(legacy_flags(**given), exclude=["Net/Aux"]).plan
    assert plan.restored == ("Net/conv/w",) and not plan.warnings


def test_berts_flag_takes_statistics_and_averages_with_their_layers(tmp_path, session):
    values = floats(bn__gamma=(2,), bn__moving_mean=(2,))
    gamma = tf.get_variable("bn/gamma", [2])
    tf.get_variable("bn/moving_mean", [2], trainable=False)
    given = legacy_flags(init_checkpoint=save(tmp_path / "m", values))
    restorer = restore_flags.from_bert_flags(given)
    tf.train.ExponentialMovingAverage(0.9).apply([gamma])
    assert not restorer.restore(session).warnings
    assert_same(live(session), {**values, "bn/gamma/ExponentialMovingAverage": values["bn/gamma"]})


def test_berts_flag_refuses_to_restore_a_small_part_unasked(tmp_path, graph):
    declare(floats(embeddings=(18,), encoder__w=(82,)))
    given = legacy_flags(init_checkpoint=save(tmp_path / "m", floats(embeddings=(18,))))
    with pytest.raises(tr.PlanError, match=r"18%.*asks for 50%"):
        restore_flags.from_bert_flags(given)
    for said in ({"min_coverage": 0}, {"include": "embeddings"}):
        assert restore_flags.from_bert_flags(given, **said).plan.restored == ("embeddings",)


def test_berts_flag_keeps_its_meaning(tmp_path, graph):
    declare(floats(bert__w=(1,), output_weights=(1,)))
    tf.get_variable("frozen", [1], trainable=False)
    prefix = save(tmp_path / "m", {"bert/w": np.float32([1]), "frozen": np.float32([1])})
    restorer = restore_flags.from_bert_flags(legacy_flags(init_checkpoint=prefix))
    assert restorer.plan.restored == ("bert/w",)
    with pytest.raises(tr.Error, match="no --init_checkpoint"):
        restore_flags.from_bert_flags(legacy_flags())


def test_a_pasted_dash_is_caught(source):
    with pytest.raises(tr.Error, match="Did you mean --exclude"):
        from_flags(source, "\u2013exclude=a")


LEGACY = {
    "checkpoint_path": restore_flags.from_slim_flags,
    "init_checkpoint": restore_flags.from_bert_flags,
}


def both_kinds(source_flag, *arguments, prefix=""):
    flag_values, argv = flags.FlagValues(), ["train.py", *arguments]
    for name in (source_flag, "checkpoint_exclude_scopes"):
        flags.DEFINE_string(name, None, "", flag_values=flag_values)
    restore_flags.define(prefix, flag_values)
    flag_values(argv, known_only=True)
    return flag_values, lambda: LEGACY[source_flag](flag_values, argv=argv)


@pytest.fixture
def slim_model(tmp_path, session):
    """A model with averages and slots, and a checkpoint in which every tensor is distinct."""
    model = declare(floats(net__a=(2,), net__b=(2,)), collections=["variables", "model_variables"])
    tf.train.MomentumOptimizer(1, 1).minimize(sum(model), tf.train.create_global_step())
    tf.train.ExponentialMovingAverage(0.9).apply(model)
    session.run(tf.global_variables_initializer())
    stored = {name: value * 0 + n for n, (name, value) in enumerate(live(session).items(), 1)}
    stored = {name: value.astype(live(session)[name].dtype) for name, value in stored.items()}
    return save(tmp_path / "m", stored), stored


@pytest.mark.parametrize("source_flag", LEGACY)
@pytest.mark.parametrize("prefix", ["", "ft_"])
def test_our_flags_apply_to_a_binarys_own_source(slim_model, source_flag, prefix, capsys):
    path, stored = slim_model

    def origins(*ours):
        arguments = (f"--{source_flag}={path}", *(f"--{prefix}{flag}" for flag in ours))
        return both_kinds(source_flag, *arguments, prefix=prefix)[1]().plan.origins

    assert origins("restore_ema")["net/a"] == "net/a/ExponentialMovingAverage"
    assert origins("restore_rename=a=c,b=a,c=b")["net/a"] == "net/b"
    assert set(origins("exclude=a")) == {"net/b", "net/b/ExponentialMovingAverage"}
    assert set(origins("restore_training_state")) == set(stored)
    with pytest.raises(tr.PlanError, match="matches nothing"):
        origins("exclude=typo")
    with pytest.raises(tr.Error, match=f"Did you mean --{prefix}restore_ema"):
        origins("restore_emma")
    with pytest.raises(SystemExit):
        origins("restore_dry_run")
    assert "Restores 4 of" in capsys.readouterr().out
    with pytest.raises(tr.Error, match=f"restore_ema is set, but --{source_flag} is not"):
        both_kinds(source_flag, f"--{prefix}restore_ema", prefix=prefix)[1]()


def test_slims_excludes_keep_their_rules_beside_our_flags(slim_model):
    arguments = ("--checkpoint_exclude_scopes=net/a,net/Aux", "--restore_scopes=net")
    for source_flag in ("checkpoint_path", "restore_from"):
        _, build = both_kinds("checkpoint_path", f"--{source_flag}={slim_model[0]}", *arguments)
        plan = build().plan
        assert plan.restored == ("net/b", "net/b/ExponentialMovingAverage")
        assert not plan.warnings


def test_a_second_source_that_nothing_reads_stops_the_restore(slim_model, session):
    path, _ = slim_model
    flag_values, build = both_kinds(
        "checkpoint_path", f"--checkpoint_path={path}", f"--restore_from={path}"
    )
    restorer = build()
    with pytest.raises(tr.Error, match="--restore_from is set, but .* --checkpoint_path"):
        restorer.restore(session)
    restore_flags.restorer(flag_values=flag_values, argv=[])
    restorer.restore(session)


@pytest.mark.parametrize("source_flag", LEGACY)
def test_a_binarys_own_flags_seed_the_moving_averages(slim_model, session, tmp_path, source_flag):
    weights = floats(net__a=(2,), net__b=(2,))
    path = save(tmp_path / "weights", weights)
    LEGACY[source_flag](legacy_flags(**{source_flag: path})).restore(session)
    for name, value in weights.items():
        assert np.array_equal(live(session)[f"{name}/ExponentialMovingAverage"], value)


def test_restore_feed_keeps_the_servers_from_reading_the_file(tmp_path):
    def server_reads(*arguments):
        with tf.Graph().as_default() as graph, tf.device("/job:ps/task:0"):
            declare(VALUES)
            from_flags(f"--restore_from={tmp_path}/m", *arguments)
        return sum(op.type == "RestoreV2" for op in graph.get_operations())

    save(tmp_path / "m", VALUES)
    assert (server_reads(), server_reads("--restore_feed")) == (1, 0)


def test_a_checkpoint_in_slims_train_dir_wins(tmp_path, session):
    declare(VALUES, collections=["variables", "model_variables"])
    given = {"checkpoint_path": save(tmp_path / "m", VALUES), "train_dir": str(tmp_path / "run")}
    restore_flags.from_slim_flags(legacy_flags(**given)).restore(session)
    assert_same(live(session), VALUES)
    trained = save_graph(session, tmp_path / "run/model.ckpt")
    session.run(tf.global_variables_initializer())
    restore_flags.from_slim_flags(legacy_flags(**given)).restore(session)
    assert_same(live(session), trained)
