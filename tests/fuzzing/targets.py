"""Each target takes any bytes. It must give right values or raise `tf1_restore.Error`.

Checksums around the fuzzed bytes are recomputed, so that the fuzzing reaches past them.
"""

import contextlib
import fnmatch
import io
import pickle
import shutil
import zipfile
from pathlib import Path

import cramjam
import numpy as np

import tf1_restore as tr
from tests.support import planning, tables
from tests.support.places import ROOT
from tf1_restore.operations.arguments.flag_files import expand_flag_files
from tf1_restore.storage import name_files
from tf1_restore.storage.checkpoint import variable_length
from tf1_restore.storage.encoding import checksum
from tf1_restore.storage.encoding.table_writer import build_table
from tf1_restore.storage.tensors import slices

DATA = ".data-00000-of-00001"
NAMES = "net/layer_1/w net/layer_1/w/Adam net/layer_10/w net/logits/b ab aab"


def write_seed_files(directory):
    """The only part that needs TensorFlow."""
    from tests.support.stock import random_array, save, tf

    random = np.random.RandomState(0)
    values = {d: random_array(random, d, (3, 2)) for d in ("float32", "int8", "bool", "float16")}
    values.update(string=np.array([b"ab", b""], object), scalar=np.int64(-1), cut=values["float32"])
    for name in ("v1", "v2"):
        save(f"{directory}/{name}", values, name == "v1", {"cut": (0, [1])})
    with tf.Graph().as_default() as graph:
        tf.add(tf.placeholder(tf.float32, [None]), tf.constant([1.0, 2.0]), name="y")
        tf.constant([b"a"])
        tf.io.write_graph(graph, str(directory), "frozen.pb", as_text=False)
        tf.Variable(1.0, name="scalar", use_resource=False)
        tf.train.Saver().export_meta_graph(f"{directory}/g.meta", strip_default_attrs=True)
    del values["string"]
    tr.export(values, f"{directory}/s.safetensors")


class Targets:
    def __init__(self, seed_files, scratch):
        self.files, self.scratch = Path(seed_files), Path(scratch)
        self.rows = {name: tables.read_rows(self.files / name) for name in ("v1", "v2.index")}
        self.data = (self.files / f"v2{DATA}").read_bytes()
        for suffix in (".index", DATA):
            shutil.copy(self.files / f"v2{suffix}", self.scratch / f"good{suffix}")
        shutil.copy(self.files / f"v2{DATA}", self.scratch / f"m{DATA}")

    def seeds(self):
        """Each target's name, with well-formed inputs for it."""
        block, array = tables.plain_block(self.rows["v2.index"].items()), io.BytesIO()
        np.save(array, np.ones((2, 1), "float32"))
        numbered = {
            n: [bytes([i]) + v for i, v in enumerate(r.values())] for n, r in self.rows.items()
        }
        nested = {"a": {"w": np.ones((2, 1), "float32").T}, "b": [np.int8(1), b"x", 1.5]}
        with_a_dict, torch = io.BytesIO(), ROOT / "tests" / "golden" / "pytorch"
        np.save(with_a_dict, nested)
        with zipfile.ZipFile(torch / "zip.pth") as zipped:
            zipped_pickle = b"\0" + zipped.read("zip/data.pkl")
        return {
            "pickled": [*(pickle.dumps(nested, n) for n in (0, 2, 4)), with_a_dict.getvalue()],
            "pytorch": [zipped_pickle, *(path.read_bytes() for path in sorted(torch.iterdir()))],
            "archive": [self._packed(kind) for kind in ("tar", "gztar", "xztar", "zip")],
            "shard_index": [b'{"weight_map": {"int8": "s.safetensors", "cut": "s.safetensors"}}'],
            "table": [b"\0" + block, b"\1" + bytes(cramjam.snappy.compress_raw(block))],
            "v2": numbered["v2.index"],
            "v1": numbered["v1"],
            "strings": [b"\2" + variable_length.encode_strings([b"x", b""])[0]],
            "slices": [bytes([0, 2, 0, 3, 2, 1, 0, 3])],
            "state_file": [
                b'model_checkpoint_path: "a/\\303\\251/good"\nall_model_checkpoint_paths: "C:\\x"'
            ],
            "patterns": [b"net/**/w,re:^a{1,2}", b"*a?b", b"layer_1=x,re:(w)=\\1_,=net"],
            "name_files": [b'\xef\xbb\xbfold,new\r\n"a";b\nc -> d # e\n--flag = "x"'],
            "npz": [b"\0" + array.getvalue()],
            "safetensors": [(self.files / "s.safetensors").read_bytes()],
            "graph": [(self.files / name).read_bytes() for name in ("frozen.pb", "g.meta")],
            "plan": [
                planning.plan({"a": [2], "b": [1]}, {"a": [1]}, overlap="a").to_json().encode()
            ],
        }

    def run(self, name, data):
        with contextlib.suppress(tr.Error):
            getattr(self, name)(data)

    def _write(self, name, data):
        (self.scratch / name).write_bytes(data)
        return self.scratch / name

    def _packed(self, kind):
        (self.scratch / "loose").mkdir(exist_ok=True)
        shutil.copy(self.files / "v1", self.scratch / "loose" / "model.ckpt")
        packed = shutil.make_archive(str(self.scratch / "seed"), kind, str(self.scratch / "loose"))
        return Path(packed).read_bytes()

    def _read_all(self, path, stored=None):
        checkpoint = tr.open_checkpoint(path)
        for tensor in tr.list_tensors(checkpoint):
            if tensor.size > 1 << 20 and path.suffix in (".pb", ".pth"):
                continue  # one value may rightly fill any shape
            with contextlib.suppress(tr.Error):
                array = checkpoint.read(tensor.name)
                assert array.shape == tensor.shape
                if stored and array.dtype != object and tensor.name != "cut" and array.size:
                    swapped = array.byteswap().tobytes()  # the header may now say big-endian
                    assert array.tobytes() in stored or swapped in stored
                with np.errstate(all="ignore"):
                    assert not tr.diff(checkpoint, checkpoint).changed

    def _with_row(self, name, data):
        rows = self.rows[name]
        return build_table({**rows, list(rows)[data[0] % len(rows)]: data[1:]} if data else {})

    def table(self, data):
        table = tables.table_around(data[1:], kind=sum(data[:1]) % 3)
        self._read_all(self._write("m.index", table), self.data)

    def v2(self, data):
        self._read_all(self._write("m.index", self._with_row("v2.index", data)), self.data)

    def v1(self, data):
        self._read_all(self._write("old", self._with_row("v1", data)))

    def strings(self, data):
        count, stored = sum(data[:1]) % 5, data[1:]
        crc = 0
        with contextlib.suppress(IndexError):
            crc = variable_length.decode_strings(stored, count, "<")[1]

        def edit(entry):
            entry.shape.dim[0].size, entry.offset, entry.size = count, 0, len(stored)
            entry.crc32c = checksum.masked(crc)

        tables.edit_row(
            self._write("s.index", (self.files / "v2.index").read_bytes()),
            b"string",
            "BundleEntry",
            edit,
        )
        self._write(f"s{DATA}", stored)
        assert stored.endswith(b"".join(tr.open_checkpoint(self.scratch / "s").read("string")))

    def slices(self, data):
        numbers = [byte % 5 - (byte > 250) for byte in data[:64]]
        boxes = [((a, b), (c, d)) for a, b, c, d in zip(*[iter(numbers)] * 4)]
        assert len({slices.slice_key(data[:3], box) for box in boxes}) == len(set(boxes))
        slices.require_tiling(boxes, (3, 3), "t", "f")
        covered = np.zeros((3, 3), int)
        for box in boxes:
            covered[slices.box_index(slices.resolved(box, (3, 3)))] += 1
        assert (covered == 1).all()

    def state_file(self, data):
        self._write("checkpoint", data)
        tr.open_checkpoint(self.scratch)

    def patterns(self, data):
        text = data.decode("utf-8", "replace")
        for options in ({"exclude": text}, {"rename": text}, {"include": text, "match": "slim"}):
            with contextlib.suppress(tr.Error):
                str(planning.plan(NAMES, **options))
        if set(text) <= set("ab?*") and set(text) & set("?*") and len(text) < 12:
            taken = planning.plan("ab aab b", include=text).restored
            assert list(taken) == fnmatch.filter(["ab", "aab", "b"], text)

    def name_files(self, data):
        path = self._write("names", data)
        with contextlib.suppress(tr.Error):
            assert all(map(len, name_files.read_vocabulary(path)))
        if b"flagfile" not in data:  # it would name some other file
            with contextlib.suppress(tr.Error):
                expand_flag_files([f"--flagfile={path}"])
        assert name_files.read_mapping(path)

    def npz(self, data):
        path = self._write("a.npz", data[1:])
        if data[:1] == b"\0":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("a.npy", data[1:])
        self._read_all(path)

    def safetensors(self, data):
        self._read_all(self._write("a.safetensors", data), data)

    def pickled(self, data):
        self._read_all(self._write("a.pkl", data))

    def pytorch(self, data):
        path = self._write("a.pth", data)
        if data[:1] == b"\0":
            with zipfile.ZipFile(ROOT / "tests/golden/pytorch/zip.pth") as good:
                members = {name: good.read(name) for name in good.namelist()}
            with zipfile.ZipFile(path, "w") as archive:
                for name, member in {**members, "zip/data.pkl": data[1:]}.items():
                    archive.writestr(name, member)
        self._read_all(path)

    def archive(self, data):
        self._read_all(self._write("a.tar", data))

    def shard_index(self, data):
        shutil.copy(self.files / "s.safetensors", self.scratch)
        self._read_all(self._write("a.safetensors.index.json", data))

    def graph(self, data):
        self._write("good.meta", data)
        path = self._write("a.pb", data)
        for work in (
            lambda: tr.describe_graph(path),
            lambda: str(tr.plan_restore({"scalar": 1.0}, path)),
            lambda: tr.rename(
                self.scratch / "good", self.scratch / "out/m", add_prefix="x", dry_run=True
            ),
        ):
            with contextlib.suppress(tr.Error):
                work()
        self._read_all(path)

    def plan(self, data):
        plan = tr.Plan.from_json(data.decode("utf-8", "replace"))
        assert tr.Plan.from_json(plan.to_json()) == plan and str(plan)
