import numpy as np
import pytest

from tests.support.stock import assert_same, floats, load, save


def test_rename_takes_the_scripts_flags_with_their_meaning(cli, tmp_path):
    values = floats(bn__gamma=(1,), bn__gamma__Adam=(1,), bn__moving_mean=(1,), my_gammas=(1,))
    save(tmp_path / "m", values)
    arguments = [
        "rename",
        "--ckpt_path",
        tmp_path,
        "--save_path",
        tmp_path / "new/deep/out",
        "--add_prefix",
        "net/",
    ]
    result = cli(
        *arguments,
        "--rename_var_src",
        "gamma,moving_mean,scale",
        "--rename_var_dst",
        "scale,mean,s",
    )
    new_names = ["net/bn/s", "net/bn/s/Adam", "net/bn/mean", "net/my_ss"]
    assert result.rows == [list(pair) for pair in zip(values, new_names)]
    assert_same(load(tmp_path / "new/deep/out"), dict(zip(new_names, values.values())))


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--rename_var_src=a,b", "--rename_var_dst=c"], 2, "2 texts to replace"),
        (["--rename_var_src=net"], 2, "1 texts to replace"),
        ([], 2, "Nothing to rename"),
        (
            ["--rename_var_src=10", "--rename_var_dst=2"],
            1,
            "net/layer_10/w, net/layer_2/w -> net/layer_2/w",
        ),
        (["--rename_var_src=typo", "--rename_var_dst="], 1, "matches nothing"),
        (["--add_prefix=x", "--dry_run"], 0, "Would write"),
    ],
)
def test_a_rename_that_writes_nothing_creates_no_directory(
    cli, ckpt, tmp_path, flags, status, message
):
    result = cli("rename", ckpt, tmp_path / "new/out", *flags)
    assert result.status == status and message in result.out + result.err
    assert not (tmp_path / "new").exists()


def test_rewrite_with_a_mapping_file(cli, ckpt, tmp_path, values):
    (tmp_path / "map.csv").write_text("old,new\nnet/logits/b,head\n")
    flags = [
        f"--rename_file={tmp_path / 'map.csv'}",
        "--exclude=layer_10",
        "--strip_training_state",
        "--dtype=float16",
    ]
    assert cli("rewrite", ckpt, tmp_path / "out", *flags, "--json").json["action"] == "write"
    expected = {"head": values["net/logits/b"], "net/layer_2/w": values["net/layer_2/w"]}
    assert_same(load(tmp_path / "out"), {name: v.astype("float16") for name, v in expected.items()})
    assert "--overwrite" in cli("rewrite", ckpt, tmp_path / "out").err


def test_merge_and_plan_take_further_sources(cli, ckpt, tmp_path, values):
    other = save(tmp_path / "with space", floats(1, dec__w=(2,), net__logits__b=(4,)))
    output = f"--output={tmp_path / 'both'}"
    result = cli("merge", ckpt, other, output)
    assert result.status == 1 and "net/logits/b: sources 1 and 2" in result.out
    also = f"--also='{other}' --include=dec --rename=dec=decoder"
    assert cli("merge", ckpt, "--include=logits", also, output).status == 0
    assert_same(
        load(tmp_path / "both"),
        {"net/logits/b": values["net/logits/b"], "decoder/w": load(other)["dec/w"]},
    )
    assert (
        cli(
            "plan", ckpt, tmp_path / "both", also.replace("--include=dec", "--include=decoder")
        ).status
        == 0
    )


def test_average_and_export(cli, ckpt, tmp_path, values):
    assert cli("average", ckpt, ckpt, "--output", tmp_path / "mean").status == 0
    assert cli("export", tmp_path / "mean", tmp_path / "o.npz", "--json").status == 0
    assert_same(dict(np.load(tmp_path / "o.npz")), values)
    assert cli("export", ckpt, tmp_path / "o.npz").status == 2
    assert cli("export", ckpt, tmp_path / "o.npz", "--overwrite").status == 0


@pytest.mark.parametrize("command", ["freeze", "saved_model"])
def test_an_export_prints_its_notes_and_takes_training_mode(cli, tmp_path, session, command):
    from tests.support.stock import save_graph, tf

    tf.placeholder(tf.float32, [], name="unused")
    tf.identity(tf.nn.dropout(tf.Variable([3.0, 4.0]), rate=0.5), name="y")
    save_graph(session, tmp_path / "run" / "m")
    words = (command, tmp_path / "run", tmp_path / "out", "--outputs=y", "--constant=unused=1")
    assert "Note: Dropout is removed" in cli(*words).out
    done = cli(*words, "--training_mode", "--overwrite")
    assert "warning: Dropout remains" in done.err and "Note: The outputs do not" in done.out


def test_freeze(cli, tmp_path, session):
    from tests.support.stock import save_graph, tf

    switch = tf.placeholder(tf.bool, [], name="is_training")
    tf.identity(tf.cond(switch, lambda: 0.0, lambda: tf.constant(2.0)) * tf.Variable(3.0), name="y")
    save_graph(session, tmp_path / "m")
    assert "likely outputs are: y" in cli("freeze", tmp_path, tmp_path / "o.pb").err
    frozen = cli(
        "freeze",
        tmp_path,
        tmp_path / "o.pb",
        "--outputs=y:0",
        "--constant=is_training=false",
        "--json",
    ).json
    assert (frozen["inputs"], frozen["outputs"], frozen["compared"]) == ([], ["y:0"], True)
    assert ["Variable", "[]", "float32", "4", "weight"] in cli("ls", tmp_path / "o.pb").rows
