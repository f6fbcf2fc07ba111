import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import stock
from tests.support.places import EXPECTED, ROOT, corpus, corpus_folders
from tests.support.shapes import resnet_50
from tests.support.stock import declare, floats, save, save_graph, tf
from tf1_restore.cli.main import COMMANDS

PROGRAM = [sys.executable, "-m", "tf1_restore"]


def test_ls_in_natural_order_with_totals(cli, ckpt):
    result = cli("ls", ckpt + ".index", "--exclude=logits")
    assert result.rows == [
        ["global_step", "[]", "int64", "8", "step"],
        ["net/layer_2/w", "[2, 3]", "float32", "24", "weight"],
        ["net/layer_2/w/Adam", "[2, 3]", "float32", "24", "optimizer"],
        ["net/layer_10/w", "[2, 3]", "float32", "24", "weight"],
    ]
    assert re.search(r"weight +2 tensors +12 values +48 B", result.err)
    row = {"name": "net/logits/b", "shape": [4], "dtype": "float32", "role": "weight"}
    assert cli("ls", "--json", ckpt, "--include", "logits").json == {
        "prefix": ckpt,
        "tensors": [row],
    }


def test_ls_folds_by_scope(cli, ckpt):
    assert cli("ls", ckpt, "--depth=1").rows == [
        ["global_step", "1", "1", "8", "8.3%"],
        ["net", "4", "22", "88", "91.7%"],
    ]
    assert ["net/layer_2", "2", "12", "48", "50.0%"] in cli("ls", ckpt, "--tree").rows


def test_ls_trainable_uses_the_meta_graph(cli, ckpt, tmp_path, session):
    assert "no readable .meta" in cli("ls", ckpt, "--trainable").err
    tf.get_variable("e", [4], partitioner=tf.fixed_size_partitioner(2))
    tf.get_variable("frozen", [4], trainable=False)
    save_graph(session, tmp_path / "g")
    assert [row[0] for row in cli("ls", tmp_path / "g", "--trainable").rows] == ["e"]


def test_show(cli, ckpt, tmp_path):
    assert cli("show", ckpt, "logits").out.splitlines()[:3] == [
        "net/logits/b float32 [4]",
        "[0., 1., 2., 5.]",
        "min 0\tmax 5\tmean 2\tdeviation 1.871\tzeros 1\tnan 0\tinfinite 0",
    ]
    assert len(cli("show", ckpt, "--json").json["tensors"]) == 5
    assert cli("show", ckpt, "logits", "--slice=[::-2]", "--json").json["tensors"][0]["values"] == [
        5,
        1,
    ]
    for wrong in ("9", "0,0", "import os", "::0"):
        assert cli("show", ckpt, "logits", f"--slice={wrong}")[:2] == (2, "")
    long = save(tmp_path / "long", {"w": np.arange(1000)})
    assert (
        "500" not in cli("show", long).out.splitlines()[1]
        and " 500," in cli("show", long, "--full").out
    )


@pytest.mark.parametrize("dtype", stock.DTYPES)
def test_every_dtype_shows_checks_and_diffs(cli, tmp_path, dtype):
    for seed in (0, 1):
        random = np.random.RandomState(seed)
        save(
            tmp_path / str(seed),
            {
                f"t{n}": stock.random_array(random, dtype, s)
                for n, s in enumerate([(), (0,), (30,)])
            },
        )
    first, second = tmp_path / "0", tmp_path / "1"
    assert (
        cli("show", first).status
        == cli("check", first).status
        == cli("diff", first, first).status
        == 0
    )
    assert len(cli("show", first, "--json").json["tensors"][2]["values"]) == 30
    assert "t2" in [
        change["name"] for change in cli("diff", first, second, "--json").json["changed"]
    ]


def test_json_is_valid_with_nan(cli, tmp_path):
    odd = save(tmp_path / "odd", {"w": np.array([np.nan, -np.inf, 1e308, -1e308])})
    (shown,) = cli("show", odd, "--json").json["tensors"]
    assert shown["values"][:2] == ["NaN", "-Infinity"] and shown["statistics"]["mean"] == 0
    (change,) = cli("diff", odd, save(tmp_path / "zeros", {"w": np.zeros(4)}), "--json").json[
        "changed"
    ]
    assert (change["count"], change["max_change"]) == (4, "NaN")
    assert cli("diff", odd, odd).status == 0
    assert cli("check", odd)[:2] == (1, "nan\tw\t1 of 4 values\ninfinity\tw\t1 of 4 values\n")


def test_diff_answers_whether_the_backbone_moved(cli, ckpt, tmp_path, values):
    tuned = {
        **values,
        "net/logits/b": np.float32([0, 1, 2, 5.5]),
        "new": np.int8(1),
        "global_step": np.int64([7]),
    }
    del tuned["net/layer_2/w/Adam"]
    other = save(tmp_path / "tuned", tuned, slices={"net/layer_10/w": (1, [1])})
    result = cli("diff", ckpt, other)
    assert result.status == 1 and result.rows == [
        ["reshaped", "global_step", "[] to [1]"],
        ["removed", "net/layer_2/w/Adam", ""],
        ["changed", "net/logits/b", "max 0.5, relative 0.0913"],
        ["added", "new", ""],
    ]
    assert cli("diff", ckpt, other, "--include=layer_10")[:2] == (0, "")
    statuses = [
        cli("diff", ckpt, other, "--include=logits", flag).status
        for flag in ("--atol=.5", "--atol=.4", "--rtol=.11", "--rtol=.09")
    ]
    assert statuses == [0, 1, 0, 1]
    moved = save(
        tmp_path / "moved", {name.replace("net", "model"): v for name, v in values.items()}
    )
    assert cli("diff", ckpt, moved, "--rename=net=model").status == 0


def test_diff_sees_the_smallest_changes_and_dtypes(cli, tmp_path):
    old = {"big": np.int64([2**62]), "tiny": np.float32([1e-30]), "type": np.float32([1])}
    new = {"big": np.int64([2**62 + 1]), "tiny": np.float32([2e-30]), "type": np.float16([1])}
    assert [
        row[2] for row in cli("diff", save(tmp_path / "a", old), save(tmp_path / "b", new)).rows
    ] == [
        "max 1, relative 2.17e-19",
        "max 1e-30, relative 1",
        "float32 to float16, max 0, relative 0",
    ]


def test_check_reports_damage_by_tensor(cli, ckpt):
    assert cli("check", ckpt)[:2] == (0, "")
    data, index = Path(ckpt + ".data-00000-of-00001"), Path(ckpt + ".index")
    data.write_bytes(b"\xff" + data.read_bytes()[1:])
    result = cli("check", ckpt, "--json")
    assert result.status == 1 and [f["name"] for f in result.json["findings"]] == ["net/layer_10/w"]
    assert cli("diff", ckpt, ckpt).status == 2
    data.unlink()
    assert len(cli("check", ckpt).rows) == 5
    index.write_bytes(index.read_bytes()[:-1])
    assert (cli("check", ckpt).status, cli("check", ckpt + "x").status) == (1, 2)


@pytest.mark.parametrize("target", ["g", "g.meta"])
def test_plan_gates_a_pipeline_as_the_restore_would(
    cli, ckpt, tmp_path, session, either_kind, target
):
    import tf1_restore as tr

    weights = declare(floats(net__layer_2__w=(2, 3), net__logits__b=(9,)))
    tf.add_to_collection("global_step", tf.get_variable("counter", [], tf.int64, trainable=False))
    tf.train.AdamOptimizer(name="opt").minimize(sum(map(tf.reduce_sum, weights)))
    save_graph(session, tmp_path / "g")
    result = cli("plan", ckpt, tmp_path / target)
    assert result.status == 1 and "add --exclude=logits\n" in result.out
    result = cli("plan", ckpt, tmp_path / target, "--exclude=logits", "--json")
    planned, real = tr.Plan.from_json(result.out), tr.Restorer(ckpt, exclude="logits").plan
    assert (result.status, planned.origins, planned.skipped) == (0, real.origins, real.skipped)


def test_graph(cli, tmp_path, graph):
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    with tf.device("/job:ps"):
        w = tf.get_variable("w", [2, 3])
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(tf.nn.softmax(tf.matmul(x, w), name="p")))
    tf.train.Saver().export_meta_graph(str(tmp_path / "g.meta"))
    tf.train.Saver().export_meta_graph(str(tmp_path / "g.pbtxt"), as_text=True)
    for name in ("g.meta", "g.pbtxt"):
        described = cli("graph", tmp_path / name, "--json").json
        assert described["inputs"] == [
            {"name": "x", "op": "Placeholder", "dtype": "float32", "shape": [-1, 2]}
        ]
        assert (described["tensorflow_version"], described["outputs"][0]) == (tf.__version__, "p")
        assert (
            described["variables"]["trainable_variables"] == ["w"]
            and "/job:ps" in described["devices"]
        )
    assert ["input", "x", "float32 [?, 2]"] in cli("graph", tmp_path).rows


@pytest.mark.parametrize("folder", corpus_folders())
def test_the_commands_on_the_corpus(cli, folder):
    path, expected = corpus(folder), EXPECTED[folder]
    assert sorted(row[0] for row in cli("ls", path).rows) == sorted(expected["tensors"])
    assert cli("check", path).status == (0 if expected["has_values"] else 1)
    assert cli("plan", path, path).status == 0
    assert cli("graph", path).status == (0 if [*path.glob("*.meta"), *path.glob("*.pb")] else 2)


@pytest.mark.parametrize(
    ("folder", "output"),
    [
        ("phasenet_unet", "preds/Softmax"),
        ("ga3c_gpu_lstm", "Softmax"),
        ("cifar_with_frozen", "Output"),
    ],
)
def test_the_real_output_is_among_the_first_guesses(cli, folder, output):
    assert output in cli("graph", corpus(folder), "--json").json["outputs"][:3]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_the_commands_own_flags_and_an_example(cli, name):
    text = cli(name, "--help").out
    assert f"example:\n  tf1-restore {name} " in text and ("--tree" in text) == (name == "ls")
    assert max(map(len, text.splitlines())) <= 80 and name in cli("--help").out


def test_mistakes_get_the_nearest_and_status_2(cli, ckpt):
    for arguments, message in [
        (["chek", ckpt], "Did you mean check"),
        (["ls", ckpt, "--exlude=a"], "Did you mean --exclude"),
        (["ls", ckpt, "--exclude=logit5"], "Did you mean logits"),
        (["ls", ckpt, "--depth=x"], "--depth: invalid int value"),
        (["diff", ckpt], "Expected OLD NEW"),
        (["average", ckpt, ckpt], "required: --output"),
    ]:
        result = cli(*arguments)
        assert result[:2] == (2, "") and message in result.err


def test_a_flag_file_in_utf_16(cli, ckpt, tmp_path):
    (tmp_path / "flags").write_bytes("--include = logits \r\n".encode("utf-16"))
    assert len(cli("ls", ckpt, f"--flagfile={tmp_path / 'flags'}").rows) == 1


def test_no_command_needs_tensorflow(tmp_path, session):
    tf.get_variable("w", initializer=tf.constant([1.5], tf.bfloat16))
    save_graph(session, tmp_path / "m")
    script = """if True:
        import sys
        sys.modules["tensorflow"] = sys.modules["ml_dtypes"] = None
        from tf1_restore.cli.main import main
        assert main(["ls", "m"]) == 0 and not {"numpy", "rich"} & set(sys.modules)
        for line in ("show m", "diff m m", "check m", "plan m m.meta", "graph m", "export m o.json",
                     "rewrite m a/", "rename m b/ --add_prefix=x", "merge m --output=c/",
                     "average m m --output=d/"):
            assert main(line.split()) == 0, line
        assert main(["freeze", "m", "o.pb"]) == 2
    """
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "[1.5]" in done.stdout and "pip install" in done.stderr


def test_no_traceback_after_head(tmp_path):
    path = save(tmp_path / "m", {f"{n}{'x' * 200}": np.float32(n) for n in range(1500)})
    process = subprocess.Popen(
        [*PROGRAM, "ls", path], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == b"" and process.wait() == 141


def on_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "COLUMNS": "80", "TERM": "xterm", "NO_COLOR": "", **variables}
    process = subprocess.Popen([*PROGRAM, *arguments], cwd=ROOT, env=environment, stdout=theirs)
    os.close(theirs)
    text = b""
    with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:
        while True:
            text += terminal.read(4096)
    assert process.wait() in (0, 1)
    return text.decode()


def test_a_terminal_gets_colour_and_80_columns_and_obeys_no_name(tmp_path):
    names = [*resnet_50(), "[red]x[/red]\x1b[2J\n\t"]
    old, new = (
        save(tmp_path / str(n), dict.fromkeys(names, np.float32([n, 1, 5]))) for n in (0, 1)
    )
    assert "\x1b[1m" in on_a_terminal("ls", old)
    for arguments in (
        ["ls", old],
        ["ls", old, "--tree"],
        ["diff", old, new],
        ["show", old, "re:red"],
    ):
        text = on_a_terminal(*arguments, NO_COLOR="1")
        assert "\x1b" not in text and "[red]x[" in text
        assert max(len(line) for line in text.splitlines() if old not in line) <= 80
    assert "█" in text


def test_a_name_cannot_break_a_piped_line(cli, tmp_path):
    assert cli("ls", save(tmp_path / "m", {"a\tb\nc": np.int8(1)})).rows[0][:2] == [
        "a\\tb\\nc",
        "[]",
    ]


def test_long_work_gets_a_progress_bar(cli, ckpt, monkeypatch):
    from tf1_restore.cli import screen

    monkeypatch.setattr(screen, "_SLOW_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    assert "Checking" not in cli("check", ckpt).err
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True, raising=False)
    assert "Checking" in cli("check", ckpt).err


def test_an_old_graphs_open_shape_is_not_shown_as_a_scalar(cli):
    assert ["input", "images", "float32 [?, 33, 33, 1]"] in cli("graph", corpus("v1_srcnn")).rows


def test_a_graph_whose_names_are_not_utf_8_is_damaged(cli, tmp_path, graph):
    tf.get_variable("name", [1])
    data = tf.train.export_meta_graph().SerializeToString()
    (tmp_path / "g.meta").write_bytes(data.replace(b"name:0", b"\xffame:0"))
    assert "damaged" in cli("graph", tmp_path / "g.meta").err


def test_check_and_export_go_by_their_filters(cli, tmp_path):
    prefix = save(tmp_path / "m", {"good": np.float32([1]), "bad": np.float32([np.nan])})
    for flag, status in (("--exclude=bad", 0), ("--include=good", 0), ("--include=bad", 1)):
        outcome = cli("check", prefix, flag, "--json")
        assert (outcome.status, outcome.json["checked"]) == (status, 1)
    cli("export", prefix, tmp_path / "o.npz", "--exclude=bad")
    with np.load(tmp_path / "o.npz") as written:
        assert list(written) == ["good"]


@pytest.mark.parametrize("shift", [-100, -3, 50])
def test_the_histogram_is_numpys(cli, tmp_path, monkeypatch, shift):
    values = np.random.RandomState(0).exponential(size=500) + shift
    prefix = save(tmp_path / "m", {"w": np.append(values, [np.nan, np.inf])})
    counts, edges = np.histogram(values, 10)
    (tensor,) = cli("show", prefix, "--json").json["tensors"]
    assert tensor["statistics"]["histogram"] == counts.tolist()
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True, raising=False)
    lines = [line.split()[:2] for line in cli("show", prefix).out.splitlines()]
    rows = [[f"{edge:.4g}", str(count)] for edge, count in zip(edges, counts)]
    assert lines[lines.index(rows[0]) :][:10] == rows
