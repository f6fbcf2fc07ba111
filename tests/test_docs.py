"""Runs every example of the manual, and holds each quoted message to what is really printed."""

import re
import shlex
import shutil
import sys

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.manual import PAGES, as_script, as_snippet, blocks, build_model, quotes, run
from tests.support.mistakes import MISTAKES, PREFIX, five_classes
from tests.support.places import ROOT
from tests.support.shapes import resnet_50
from tests.support.stock import TF1, declare, tf
from tf1_restore.cli.main import main

INHERITED_PY, TRAIN_PY, REWRITE_PY, KERAS_3_PY = blocks(PAGES["guide.md"], "python")
LAUNCHERS = ("audit", "run")  # they need a process of their own
COMMAND = "import sys; from tf1_restore.cli.main import main; sys.exit(main(sys.argv[1:]))"
EXAMPLES = {
    f"{page}-{n}": code
    for page, text in PAGES.items()
    for n, code in enumerate(blocks(text, "python"))
    if page != "guide.md"  # it has tests of its own
}
ERROR_SECTIONS = dict(
    section.split("\n", 1) for section in re.split(r"(?m)^#+ ", PAGES["errors.md"])[1:]
)


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    with tf.Graph().as_default(), tf.Session() as session:
        build_model()
        session.run(tf.global_variables_initializer())
        saver = tf.train.Saver(save_relative_paths=True)
        for step in (1, 2, 3):
            saver.save(session, str(directory / "model.ckpt"), step)
    return directory


@pytest.fixture
def workplace(saved_run, tmp_path, monkeypatch):
    for name in ("run", "pretrained"):
        shutil.copytree(saved_run, tmp_path / name)
    (tmp_path / "inherited.py").write_text(INHERITED_PY)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_python_example_runs(workplace, name):
    code = EXAMPLES[name]
    if "tf.estimator" in code and tf.__version__ >= "2.16":
        pytest.skip("Estimator ends at TensorFlow 2.15")
    argv = ["train.py", "--restore_from=pretrained/", "--exclude=logits"]
    status, output = run(as_snippet, code, argv)
    assert status == 0, output[-3000:]


def test_the_readmes_program_sets_up_graph_mode_itself(workplace):
    code = "from tests.support.manual import build_model\n" + EXAMPLES["README.md-0"]
    status, output = run(as_script, code, ["train.py", "--restore_from=pretrained/"])
    assert status == 0, output[-3000:]


def test_the_guide_shows_what_a_terminal_does(workplace, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    transcript = "".join(blocks(PAGES["guide.md"], "console")).replace("\\\n", "")
    steps = [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", transcript)[1:]]
    assert len(steps) > 5
    for (command, shown), following in zip(steps, [*steps[1:], ["", ""]]):
        program, *arguments = shlex.split(command)
        if program == "rm":
            shutil.rmtree(arguments[-1])
        if program in ("rm", "echo"):
            continue
        if program == "python":
            status, output = run(as_script, TRAIN_PY, arguments)
        elif arguments[0] in LAUNCHERS:
            status, output = run(as_script, COMMAND, [program, *arguments])
        else:
            status, output = main(arguments), capsys.readouterr().out
        assert shown and quotes(shown, output), f"{command}\n{output}"
        expected = following[1] if following[0] == "echo $?" else "so nothing is changed" in shown
        assert status == int(expected), f"{command}\n{output}"


def test_the_guide_mends_a_wrong_epsilon_and_goes_on_to_keras_3(workplace):
    status, output = run(as_script, REWRITE_PY, ["rewrite.py"])
    mended, carried_over = blocks(PAGES["guide.md"], "output")
    assert status == 0 and quotes(mended, output), output[-3000:]
    if tf.__version__ >= "2.16":
        status, output = run(as_script, KERAS_3_PY, ["keras_3.py"])
        assert status == 0 and quotes(carried_over, output), output[-3000:]


@pytest.mark.parametrize("heading", ERROR_SECTIONS)
def test_a_quoted_error_is_what_is_raised(workplace, heading):
    stock, ours = [], []
    for mistake in MISTAKES[heading]:
        with tf.Graph().as_default(), pytest.raises(Exception) as raised:
            mistake()
        messages = ours if isinstance(raised.value, tr.Error) else stock
        messages.append(f"{raised.typename}: {raised.value}")
    mine, other = ("1.15: ", "2.x: ") if TF1 else ("2.x: ", "1.15: ")
    (quoted,) = blocks(ERROR_SECTIONS[heading], "text")
    for line in quoted.replace(mine, "").splitlines():
        assert line.startswith(other) or any(quotes(line, each) for each in stock), (line, stock)
    for block in blocks(ERROR_SECTIONS[heading], "output"):
        assert quotes(block.replace("\n", " ... "), "\n".join(ours)), "\n".join([block, *ours])


def test_a_saver_puts_a_wrong_shape_into_a_resource_variable_as_the_manual_warns(
    workplace, session
):
    five_classes(resource=True)
    tf.train.Saver().restore(session, PREFIX)
    (biases,) = tf.global_variables("resnet_v1_50/logits/biases")
    assert session.run(biases).shape == (10,)


def test_the_commands_run(workplace):
    text = "".join(block for page in PAGES.values() for block in blocks(page, "sh"))
    lines = re.findall(r"^tf1-restore (.*)", text.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 10
    load, initialize = INHERITED_PY.splitlines(keepends=True)[-3:-1]
    with open("train.py", "w") as mended:
        mended.write(INHERITED_PY.replace(load + initialize, initialize + load))

    def status(words):
        return run(as_script, COMMAND, ["", *words])[0] if words[0] in LAUNCHERS else main(words)

    assert [line for line in lines if status(shlex.split(line, comments=True)) != 0] == []


def test_the_readmes_plan_is_what_is_printed(graph):
    def zeros(shapes):
        return {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items()}

    declare(zeros(resnet_50(5)))
    tf.train.create_global_step()
    plan = tr.Restorer(zeros(resnet_50()), include="resnet", exclude="logits").plan
    assert str(plan).replace(
        "a dict of arrays", "/data/pretrained/resnet_v1_50.ckpt"
    ) + "\n" in blocks(PAGES["README.md"], "text")


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([\w./]+)(?:#([\w-]+))?\)", text):
            path = (ROOT if page == "README.md" else ROOT / "docs") / target
            assert path.is_file(), (page, target)
            found = path.read_text() if anchor else ""
            headings = [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", found, re.M)
            ]
            assert not anchor or anchor in headings, (page, target, anchor)
