"""Files that real PyTorch wrote, read without it. tests/pytorch has the tests that run it."""

import zipfile

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.places import ROOT

GOLDEN = ROOT / "tests" / "golden" / "pytorch"
BASE = np.arange(24, dtype="float32").reshape(2, 3, 4)
VIEWS = {
    "whole": BASE,
    "permuted": BASE.transpose(2, 0, 1),
    "offset": BASE[1, 1:, ::2],
    "repeated": np.tile(BASE[0, 0], (3, 1)),
    "scalar": BASE[1, 2, 3],
    "empty": BASE[:0],
    "parameter": BASE + 1,
}
DTYPES = "float16 bfloat16 float64 int8 uint8 int16 int32 int64 bool complex64".split()


def assert_holds_the_golden_tensors(path):
    checkpoint = tr.open_checkpoint(path)
    for name, expected in VIEWS.items():
        array = checkpoint.read(f"net/{name}")
        assert array.shape == expected.shape and (array == expected).all() and array.flags.writeable
    for dtype in DTYPES:
        assert checkpoint.index[f"net/{dtype}"].dtype == dtype
        expected = BASE[0] != 0 if dtype == "bool" else BASE[0]
        assert (checkpoint.read(dtype).astype("complex64") == expected).all()


@pytest.mark.parametrize("name", ["zip.pth", "old.pth"])
def test_strides_offsets_shared_storage_and_dtypes(name):
    assert_holds_the_golden_tensors(GOLDEN / name)


def test_the_first_format_is_no_ordinary_tar():
    assert (tr.open_checkpoint(GOLDEN / "tar.pth").read("w") == BASE[1].T).all()


@pytest.mark.parametrize("name", ["model.ckpt", "best.pth.tar", "weights", "model.pkl"])
@pytest.mark.parametrize("original", ["zip.pth", "old.pth"])
def test_the_bytes_count_and_not_the_name(tmp_path, original, name):
    (tmp_path / name).write_bytes((GOLDEN / original).read_bytes())
    assert_holds_the_golden_tensors(tmp_path / name)


def test_a_zip_that_was_packed_again(tmp_path):
    with zipfile.ZipFile(GOLDEN / "zip.pth") as old:
        members = {name: old.read(name) for name in reversed(old.namelist())}
    with zipfile.ZipFile(tmp_path / "m.pth", "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in members.items():
            new.writestr(name, data)
    assert_holds_the_golden_tensors(tmp_path / "m.pth")


def test_a_whole_module_is_refused_with_the_way_out():
    with pytest.raises(tr.CheckpointError, match=r"nn.modules.linear.Linear.*state_dict\(\)"):
        tr.open_checkpoint(GOLDEN / "module.pth")


@pytest.mark.parametrize("name", ["zip.pth", "old.pth"])
def test_a_cut_file_is_called_truncated(tmp_path, name):
    data = (GOLDEN / name).read_bytes()
    for size in (200, len(data) // 2, len(data) - 1):
        (tmp_path / name).write_bytes(data[:size])
        with pytest.raises(tr.CheckpointError, match="truncated"):
            tr.open_checkpoint(tmp_path / name)


def test_a_flipped_bit_in_a_zip_is_found_through_any_view(tmp_path):
    data = bytearray((GOLDEN / "zip.pth").read_bytes())
    data[data.index(BASE.tobytes()) + 2] ^= 1
    (tmp_path / "m.pth").write_bytes(data)
    with pytest.raises(tr.CheckpointError, match="damaged at net/scalar"):
        tr.open_checkpoint(tmp_path / "m.pth").read("scalar")


def test_a_view_may_not_reach_past_its_storage(tmp_path):
    data = (GOLDEN / "old.pth").read_bytes()
    (tmp_path / "m.pth").write_bytes(data.replace(b"K\x02K\x03K\x04", b"K\x09K\x03K\x04", 1))
    with pytest.raises(tr.CheckpointError, match="net/whole reaches past its storage"):
        tr.open_checkpoint(tmp_path / "m.pth")
