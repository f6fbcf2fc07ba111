"""What is measured: each row's model, our way, the stock ways, and the floor."""

import os
import sys
from typing import NamedTuple

from benchmarks.processes import inside, whole
from tests.support.places import CORPUS

_COMMAND = [sys.executable, "-m", "tf1_restore"]
_SIZES = {
    "bert": "BERT-large",
    "resnet": "ResNet-50",
    "resnet_training": "ResNet-50 in a training graph",
    "small": "5,000 variables",
}


class Row(NamedTuple):
    title: str
    model: str
    prefix: str
    ways: dict  # "ours", any stock ways, and "floor"
    from_disk: bool = False


class Rows:
    def __init__(self, directory):
        self._directory, self._pythons = directory, {"": sys.executable}
        if os.path.exists(os.environ.get("TF115_PYTHON", "")):
            self._pythons[" on 1.15"] = os.environ["TF115_PYTHON"]
        else:
            print("No rows for 1.15: run `make setup TF=1.15` first.", file=sys.stderr)

    def short(self):
        """The jobs at which the stock tools are hardest to beat."""
        training = _SIZES["resnet_training"]
        for suffix, python in self._pythons.items():
            for model in ("resnet_training", "bert"):
                yield self._restore(model, suffix, python)
            title = f"restore ResNet-50 and train one step{suffix}"
            yield self._job(title, "restore_and_train", "resnet_training", "Saver", python=python)
            if suffix:
                title = f"restore one tensor of 2.4 GB{suffix}"
                yield self._job(title, "restore", "huge", "Saver", python=python)
        yield self._job("restore ResNet-50 from a slow URL", "restore_from_a_url", "resnet")
        for title, job in (("Copier", "copy_often"), ("Copier with tau", "blend_often")):
            row = self._job(f"{title}, 10,000 runs", job, "agent", "an assign op")
            del row.ways["floor"]
            yield row
        for suffix, job in (
            ("", "import_graph"),
            (", without its training ops", "import_for_inference"),
        ):
            yield self._job(
                f"import {training}{suffix}", job, "resnet_training", "import_meta_graph"
            )
        sizes = {
            "resnet_training": training,
            "bert_8": "535 MB",
            "dense": "100 dense layers of 512",
        }
        for model, size in sizes.items():
            yield self._job(f"freeze {size}", "freeze", model, "freeze_graph")
        yield self._ls("50,000 variables", "many")
        prefix = self._prefix("huge")
        for title, flags in (("one tensor", []), ("six values", ["--slice=300000,:6"])):
            ways = {
                "ours": whole(*_COMMAND, "show", prefix, *flags),
                "floor": inside("read", "one", "huge", prefix),
            }
            yield Row(f"show {title} of 2.4 GB", "huge", prefix, ways)

    def usual(self):
        for suffix, python in self._pythons.items():
            yield self._restore("resnet", suffix, python, "slim", "init_from_checkpoint")
            # slim's way is a Saver too, and a restore op for each of 5,000 variables takes minutes.
            yield self._restore("small", suffix, python)
        yield self._job("copy ResNet-50", "copy", "resnet", "Variable.load")
        yield self._job("import ResNet-50", "import_graph", "resnet", "import_meta_graph")
        yield self._job("freeze ResNet-50", "freeze", "resnet", "freeze_graph")
        yield self._ls("ResNet-50", "resnet")
        yield self._job("check BERT-large", "check", "bert", "load_checkpoint")
        yield self._job("diff BERT-large", "diff", "bert", "load_checkpoint")
        yield self._rename("rename BERT-large", "bert", stock=True)
        yield self._rename("rename --link BERT-large", "bert", "--link")
        yield from self._pairings()
        sizes = {"resnet_layers": "ResNet-50", "resnet_training": _SIZES["resnet_training"]}
        sizes.update({f"wide_{n}": f"{n:,} parallel layers" for n in (100, 1000)})
        for model, size in sizes.items():
            yield self._job(f"compare {size}", "compare", model, "import and run")
        yield from self._other_formats()

    def at_scale(self):
        """Each size beside a tenth of it. 13 GB and its twin fit no page cache, so neither may."""
        yield self._ls("5,000 variables", "small")
        for model, size in (("small", "5,000 variables"), ("many", "50,000 variables")):
            prefix = self._prefix(model)
            ways = {"ours": whole(*_COMMAND, "plan", prefix + "-tuned", prefix + "-tuned")}
            yield Row(
                f"plan {size}", model, prefix, {**ways, "floor": whole(sys.executable, "-c", "")}
            )
        for job in ("check", "diff", "rename"):
            for model, size in (("bert", "1.3 GB"), ("towers", "13 GB")):
                title = f"{job} {size} from disk"
                row = (
                    self._rename(title, model) if job == "rename" else self._job(title, job, model)
                )
                yield row._replace(from_disk=True)
        yield self._rename("rename --link 13 GB", "towers", "--link")._replace(from_disk=True)
        yield self._job("restore one tensor of 2.4 GB", "restore", "huge", "Saver")
        yield self._job("copy one tensor of 2.4 GB", "copy", "huge", "Variable.load")
        yield self._rename("rename one tensor of 2.4 GB", "huge")
        for title, job in (
            ("suggest two renames, 10,000 variables", "suggest"),
            ("refuse a file past a limit, slowest kind", "refuse"),
        ):
            prefix = self._prefix("resnet")
            yield Row(title, "resnet", prefix, {"ours": inside(job, "ours", "resnet", prefix)})

    def _other_formats(self):
        prefix = self._prefix("table")
        for extension in (".npz", ".pkl"):
            row = self._job(f"restore 200 MB from {extension}", "restore", "table", "Saver")
            row.ways["ours"] = inside("restore_a_file", extension, "table", prefix)
            yield row
        ways = {"ours": whole(*_COMMAND, "check", prefix + ".h5")}
        yield Row("check 200 MB in .h5", "table", prefix, ways)
        ways = {"ours": whole(*_COMMAND, "ls", prefix + ".zip", status=2)}
        yield Row("refuse a zip of 100,001 files", "table", prefix, ways)

    def _pairings(self):
        sizes = {"resnet_training": _SIZES["resnet_training"]}
        sizes.update({f"deep_{n}": f"{n:,} equal layers" for n in (300, 3000)})
        for model, size in sizes.items():
            prefix = self._prefix(model)
            yield Row(
                f"pair {size}", model, prefix, {"ours": inside("pair", "ours", model, prefix)}
            )
        indigo = CORPUS / "indigo_lstm/model"
        if indigo.parent.exists():
            ways = {"ours": inside("pair", "ours", "resnet", str(indigo))}
            yield Row("pair indigo_lstm, 22,507 nodes", "resnet", self._prefix("resnet"), ways)

    def _prefix(self, model):
        return os.path.join(self._directory, model, "model")

    def _restore(self, model, suffix, python, *others):
        title = f"restore {_SIZES[model]}{suffix}"
        return self._job(title, "restore", model, "Saver", *others, python=python)

    def _job(self, title, job, model, *stock, python=sys.executable):
        prefix = self._prefix(model)
        ways = {way: inside(job, way, model, prefix, python) for way in ("ours", *stock)}
        least = "load" if job.startswith(("restore", "import", "freeze", "copy")) else "read"
        floor = inside(least, "both" if job == "diff" else "one", model, prefix)
        return Row(title, model, prefix, {**ways, "floor": floor})

    def _ls(self, size, model):
        prefix = self._prefix(model)
        inspect = [sys.executable, "-m", "tensorflow.python.tools.inspect_checkpoint"]
        ways = {
            "ours": whole(*_COMMAND, "ls", prefix),
            "inspect_checkpoint": whole(*inspect, f"--file_name={prefix}"),
            "floor": whole(sys.executable, "-c", ""),
        }
        return Row(f"ls {size}", model, prefix, ways)

    def _rename(self, title, model, *flags, stock=False):
        prefix, warm = self._prefix(model), None if flags else model
        command = [*_COMMAND, "rename", prefix, prefix + "-out", "--add_prefix=net/", *flags]
        ways = {"ours": whole(*command, warm=warm)}
        if stock:
            ways["SaveV2"] = inside("save_renamed", "SaveV2", model, prefix)
        copy = f'{"ln" if flags else "cp"} "$0".data-* "$0-out" && sync'
        return Row(
            title, model, prefix, {**ways, "floor": whole("sh", "-c", copy, prefix, warm=warm)}
        )
