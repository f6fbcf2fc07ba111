"""Pins what programs may rely on. After adding to it, run this module to rewrite the record."""

import contextlib
import importlib
import inspect
import io
import json
import tempfile
from pathlib import Path

from absl import flags

import tf1_restore as tr
from tests.support.stock import floats, save, save_graph, tf
from tf1_restore import restore_flags, slim
from tf1_restore.cli.main import COMMANDS, main
from tf1_restore.core.options import RESTORE_OPTIONS

RECORD = Path(__file__).with_name("public_surface.json")
REPORTS = (
    "ls {0}/a",
    "show {0}/a",
    "diff {0}/a {0}/b",
    "check {0}/b",
    "plan {0}/b {0}/a --overlap=w",
    "graph {0}/a",
    "export {0}/a {0}/a.npz",
    "freeze {0}/a {0}/a.pb --outputs=y",
)


def signature(function):
    def spelt(parameter):
        default = "FLAGS" if parameter.default is flags.FLAGS else parameter.default
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature(map(spelt, inspect.signature(function).parameters.values())))


def members(instance):
    def described(name):
        member = getattr(type(instance), name, None)
        return name + signature(member) if inspect.isfunction(member) else name

    return [described(name) for name in dir(instance) if not name.startswith("_")]


def keys(value, path=""):
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in keys(item, f"{path}.{key}")}
    return (
        {path}.union(*(keys(item, path) for item in value)) if isinstance(value, list) else {path}
    )


def surface(directory):
    with tf.Graph().as_default(), tf.Session() as session:
        w, _, _, _ = (tf.get_variable(name, [2]) for name in ("w", "changed", "gone", "nan"))
        tf.add(tf.placeholder(tf.float32, [2]), w, name="y")
        save_graph(session, f"{directory}/a")
        restorer = tr.Restorer(f"{directory}/a")
    others = floats(w=(3,), changed=(2,), new=(9,), nan=(2,))
    save(f"{directory}/b", {**others, "nan": others["nan"] * float("nan")})
    checkpoint, training = tr.open_checkpoint(f"{directory}/a"), flags.FlagValues()
    restore_flags.define(flag_values=training)
    found = {"options": list(RESTORE_OPTIONS), "training flags": sorted(training)}
    for module in (tr, restore_flags, slim):
        items = {name: getattr(module, name) for name in module.__all__}
        found[module.__name__] = [
            n + ("" if n.endswith(("Error", "Plan")) else signature(item))
            for n, item in items.items()
        ]
    model = tr.import_meta_graph(f"{directory}/a")
    for instance in (checkpoint, checkpoint.index["w"], restorer, restorer.plan, model):
        found[type(instance).__name__] = members(instance)
    for name in COMMANDS:
        command = importlib.import_module(f"tf1_restore.cli.commands.{name}").COMMAND
        found[f"{name} {command.arguments}"] = sorted(command.flag_values())
    for line in REPORTS:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main([*line.format(directory).split(), "--json"])
        found[f"{line.split()[0]} --json"] = sorted(keys(json.loads(output.getvalue())))
    return {
        name: " ".join(items) if "(" not in "".join(items) else items
        for name, items in found.items()
    }


def test_the_public_surface_is_as_recorded(tmp_path):
    assert surface(tmp_path) == json.loads(RECORD.read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORD.write_text(json.dumps(surface(scratch), indent=1) + "\n")
