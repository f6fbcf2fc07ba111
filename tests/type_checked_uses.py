"""What mypy must accept and reject. `make lint` checks this file, and nothing runs it.

A mark that is not needed is an error, so each `type: ignore` asserts that its line is rejected.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from typing_extensions import assert_type

import tf1_restore as tr
from tf1_restore import restore_flags, slim


def restoring(path: Path) -> None:
    session, arrays = tf.Session(), {"w": np.zeros(2)}
    assert_type(tr.restore(session, "run/", overlap="logits", initialize_rest=True), tr.Plan)
    tr.restore(session, arrays, variables={"w": tf.get_variable("w")}, transpose={"w": (1, 0)})
    tr.restore(session, [path, arrays, session, tr.Part(tr.open_checkpoint(path), include=["a"])])
    tr.restore(session, path, vocabulary={"embedding": (path, "new.txt", 0)}, on_missing="skip")
    tr.copy_variables(session, session, rename={"online": "target"})
    parts = [tr.Part("pretrained/", exclude="block1"), tr.Part("run/", include="block1")]
    restorer = tr.Restorer(parts, exclude="logits", train_dir=path, rename=[("a", "b")])
    restorer.scaffold(saver=tf.train.Saver(), init_fn=lambda scaffold, session: None)
    restorer.saver.restore(session, restorer.save_path)
    tr.select_variables(include="logits")[0].assign(0)
    assert_type(restore_flags.restorer(train_dir="new_run/"), tr.Restorer)
    tr.restore_flags.from_bert_flags(train_dir=path, argv=["train.py"])
    variables = slim.get_variables_to_restore(exclude=["logits"])
    slim.assign_from_checkpoint_fn(path, variables)(session)


def importing(path: Path) -> None:
    with tr.import_meta_graph(path, graph=tf.Graph(), scope="teacher", exclude="head") as model:
        assert_type(model, tr.ImportedModel)
        model.session.run(model.tensor("y"))
        tr.freeze(model.session, outputs=[model.tensor("y")], constants={"is_training": False})
    tr.import_meta_graph(path, input_map=lambda: {"x": tf.ones([2])}, config=tf.ConfigProto())


def with_files(path: Path, from_flags: dict[str, Any]) -> None:
    prefix = tr.write_checkpoint(path, {"a/w": [[1.0, 2.0]], "step": 3})
    assert_type(tr.open_checkpoint(prefix).index["a/w"], tr.Entry)
    assert_type(tr.diff(prefix, path, include="conv1").changed[0], tr.Changed)
    assert_type(tr.list_tensors(path)[0].role, tr.Role)
    tr.rename(path, "out/", "a", "b", dtype="float16", exclude="c")
    tr.average([path, prefix], "out/", progress=lambda done, total: None)
    try:
        tr.rewrite([path, prefix], "out/", **from_flags)
    except tr.PlanError as error:
        assert_type(error.plan.problems[0].kind, tr.ProblemKind)
    except (tr.UsageError, tr.NoCheckpointError):
        pass


def mistakes(path: Path) -> None:
    session, restorer = tf.Session(), tr.Restorer(path)
    tr.restoer(session, path)  # type: ignore[attr-defined]
    tr.Restorer(path, exlude="logits")  # type: ignore[call-arg]
    tr.Restorer(path, on_missing="ignore")  # type: ignore[arg-type]
    tr.Restorer(path, variables="logits")  # type: ignore[arg-type]
    tr.Restorer(path, "logits")  # type: ignore[arg-type]
    tr.Restorer(None)  # type: ignore[arg-type]
    tr.Part(path, inclde="a")  # type: ignore[call-arg]
    tr.restore(path, session)  # type: ignore[arg-type]
    tr.restore(session, path, train_dir=path)  # type: ignore[call-arg]
    tr.rewrite(path, path, renam="a=b")  # type: ignore[call-arg]
    tr.rewrite(path, path, overlap="a")  # type: ignore[call-arg]
    tr.list_tensors(path, rename="a=b")  # type: ignore[call-arg]
    tr.select_variables(match="regex")  # type: ignore[arg-type]
    restorer.scaffold(svaer=None)  # type: ignore[call-arg]
    tr.restore_into([], path, feed=True)  # type: ignore[call-arg]
    tr.restore(session, path, cast="yes")  # type: ignore[arg-type]
    tr.export(path, path, layout="keras")  # type: ignore[arg-type]
    restore_flags.restorer(traindir=path)  # type: ignore[call-arg]
