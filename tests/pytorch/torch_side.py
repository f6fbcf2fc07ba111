"""What runs under PyTorch: python -m tests.pytorch.torch_side FUNCTION DIRECTORY [ARGUMENTS]."""

import argparse
import io
import json
import pickle
import struct
import sys
import tarfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file, save_model
from torch import nn


class Cnn(nn.Module):
    """Nearly every kernel is square, so that no shape gives a wrong order away."""

    shape = (2, 4, 9, 9)

    def __init__(self):
        super().__init__()
        self.stage = nn.ModuleList(
            nn.ModuleDict({"conv": nn.Conv2d(4, 4, 4, bias=False), "bn": nn.BatchNorm2d(4)})
            for _ in range(2)
        )
        self.up = nn.ConvTranspose2d(4, 4, 4, stride=2)
        self.depthwise = nn.Conv2d(4, 8, 2, groups=4)
        self.mix = nn.Conv2d(8, 8, 1)
        self.line = nn.Conv1d(8, 8, 3)
        self.volume = nn.Conv3d(2, 2, 2)
        self.fc = nn.Linear(2, 2)

    def forward(self, x):
        for stage in self.stage:
            x = torch.tanh(stage["bn"](stage["conv"](x)))
        x = torch.tanh(self.mix(self.depthwise(self.up(x))))
        x = torch.tanh(self.volume(self.line(x.flatten(2)[:, :, :8]).reshape(-1, 2, 4, 3, 2)))
        return self.fc(x[:, :, 1, 0, 0])


class Block(nn.Module):
    shape = (2, 8)

    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(8, 8), nn.Embedding(8, 8)
        self.query, self.key, self.value, self.out = (nn.Linear(8, 8) for _ in range(4))
        self.norm, self.head = nn.LayerNorm(8), nn.Linear(8, 8, bias=False)
        self.ff = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8))

    def forward(self, ids):
        x = self.tokens(ids) + self.places.weight
        weights = torch.softmax(self.query(x) @ self.key(x).transpose(1, 2) / 8, -1)
        x = self.norm(x + self.out(weights @ self.value(x)))
        return self.head(x + self.ff(x))


MODELS = {"cnn": Cnn, "block": Block}


def _trained(model):
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.rand_like(tensor) + 0.5 if "var" in name else tensor.normal_() / 3)
    return model.eval()


def _record(model, path):
    x = torch.randint(8, model.shape) if isinstance(model, Block) else torch.randn(model.shape)
    np.savez(path, x=x, y=model(x).detach())


def save_models(directory):
    for name, build in MODELS.items():
        model = _trained(build())
        _record(model, directory / f"{name}.npz")
        state = model.state_dict()
        torch.save(state, directory / f"{name}.pth")
        torch.save(state, directory / f"{name}-old.pt", _use_new_zipfile_serialization=False)
        save_file(state, directory / f"{name}.safetensors")
        optimizer = torch.optim.Adam(model.parameters(), lr=0)
        sum(each.sum() for each in model.parameters()).backward()
        optimizer.step()
        run = {
            "epoch": 3,
            "args": argparse.Namespace(lr=0.1),
            "state_dict": nn.DataParallel(model).state_dict(),
            "optimizer": optimizer.state_dict(),
        }
        torch.save(run, directory / f"{name}-run.pth.tar")


def load_model(directory, name):
    model = MODELS[name]().eval()
    model.load_state_dict(load_file(directory / "exported.safetensors"), strict=True)
    _record(model, directory / "ran.npz")


def save_bert(directory):
    from transformers import BertConfig, BertModel

    sizes = ("vocab_size", "hidden_size", "intermediate_size", "max_position_embeddings")
    config = BertConfig(**dict.fromkeys(sizes, 16), num_hidden_layers=2, num_attention_heads=2)
    model, ids = _trained(BertModel(config)), torch.randint(16, (2, 5))
    model.save_pretrained(directory / "bert", max_shard_size="4KB")
    np.savez(directory / "bert.npz", x=ids, y=model(ids).pooler_output.detach())


def save_forms(directory):
    for name, (shape, modules, forward) in forms().items():
        model, x = _trained(nn.ModuleDict(modules)), torch.randn(shape)
        torch.save(model.state_dict(), directory / f"{name}.pth")
        np.savez(directory / f"{name}.npz", x=x, y=forward(model, x).detach())


def forms():
    """Layers that TensorFlow stores in another form: each with its input's shape and its call."""

    def recurrent(kind, **settings):
        modules = {"rnn": kind(4, 4, batch_first=True, **settings)}
        return (2, 3, 4), modules, lambda m, x: m.rnn(x)[0]

    def convolutional(call, **modules):
        modules = {"conv": nn.Conv2d(3, 8, 2), **modules}
        return (2, 3, 4, 5), modules, lambda m, x: call(m, m.conv(x))

    def to_last(x):
        return x.permute(0, 2, 3, 1)

    return {
        "lstm": recurrent(nn.LSTM),
        "deep_lstm": recurrent(nn.LSTM, num_layers=2, bidirectional=True),
        "gru": recurrent(nn.GRU, num_layers=2),
        "rnn": recurrent(nn.RNN),
        "flatten": convolutional(lambda m, x: m.fc(x.tanh().flatten(1)), fc=nn.Linear(96, 2)),
        "whole": convolutional(lambda m, x: m.fc(x.tanh()).flatten(1), fc=nn.Conv2d(8, 2, (3, 4))),
        "shuffle": convolutional(lambda m, x: to_last(nn.PixelShuffle(2)(x))),
        "unshuffle": convolutional(
            lambda m, x: to_last(m.mix(nn.PixelUnshuffle(2)(x[:, :, :2]))), mix=nn.Conv2d(32, 2, 1)
        ),
        "norm": convolutional(lambda m, x: to_last(m.bn(x)), bn=nn.BatchNorm2d(8)),
        "attention": (
            (2, 3, 8),
            {"attn": nn.MultiheadAttention(8, 2, batch_first=True)},
            lambda m, x: m.attn(x, x, x)[0],
        ),
    }


def save_gpt2(directory, name):
    from transformers import GPT2Config, GPT2LMHeadModel

    if name == "tiny":
        sizes = {"vocab_size": 16, "n_positions": 16, "n_embd": 16, "n_layer": 2, "n_head": 2}
        model = _trained(GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)))
        model.save_pretrained(directory / "gpt2")
    else:
        from huggingface_hub import snapshot_download

        files = ["config.json", "model.safetensors"]
        snapshot_download(name, local_dir=directory / "gpt2", allow_patterns=files)
        model = GPT2LMHeadModel.from_pretrained(directory / "gpt2").eval()
    ids = torch.randint(model.config.vocab_size, (2, 7))
    np.savez(directory / "in.npz", ids=ids)
    np.savez(directory / "out.npz", logits=model(ids).logits.detach())


def save_tensors(directory):
    """tests/golden/pytorch holds what this writes."""
    base = torch.arange(24.0).reshape(2, 3, 4)
    tensors = {
        "whole": base,
        "permuted": base.permute(2, 0, 1),
        "offset": base[1, 1:, ::2],
        "repeated": base[0, 0].expand(3, 4),
        "scalar": base[1, 2, 3],
        "empty": base[:0],
        "parameter": nn.Parameter(base + 1),
    }
    dtypes = "float16 bfloat16 float64 int8 uint8 int16 uint16 int32 int64 bool complex64".split()
    tensors.update({name: base[0].to(getattr(torch, name)) for name in dtypes})
    torch.save({"net": tensors, "epoch": 1}, directory / "zip.pth")
    del tensors["uint16"]
    torch.save({"net": tensors}, directory / "old.pth", _use_new_zipfile_serialization=False)
    torch.save(nn.Linear(1, 1), directory / "module.pth")
    _save_as_a_tar(directory / "tar.pth", base.flatten().numpy())
    assert torch.load(directory / "tar.pth", weights_only=False)["w"].equal(base[1].T)


def _save_as_a_tar(path, values):
    """PyTorch no longer writes its first format, but it still reads it."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, item):
            return "2" if item is values else None

    def dumps(*items):
        return b"".join(pickle.dumps(item, 2) for item in items)

    root = io.BytesIO()
    Pickler(root, 2).dump({"w": values})
    storage = dumps(1, (1, "cpu", torch.FloatStorage)) + struct.pack("<q", values.size)
    members = {
        "sys_info": dumps({"little_endian": True}),
        "pickle": root.getvalue(),
        "tensors": dumps(1, (2, 1, torch.FloatTensor)) + struct.pack("<i4x5q", 2, 4, 3, 1, 4, 12),
        "storages": storage + values.tobytes() + dumps([]),
    }
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def save_large(directory):
    tensors = {"large": torch.ones(1 << 23), "small": torch.arange(4.0)}
    tensors["view"] = tensors["large"][5:9]
    torch.save(tensors, directory / "large.pth")
    torch.save(tensors, directory / "large-old.pth", _use_new_zipfile_serialization=False)


def save_other_ways(directory):
    """Each file holds `expected.npz`, except the exported program."""
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
    model[1].weight = model[0].weight
    state = model.state_dict()
    np.savez(directory / "expected.npz", **{name: each.numpy() for name, each in state.items()})
    save_model(model, directory / "tied.safetensors")
    torch.export.save(torch.export.export(model, (torch.ones(2).long(),)), directory / "m.pt2")
    (directory / "shards").mkdir()
    homes = {name: f"pytorch_model-0000{n + 1}-of-00003.bin" for n, name in enumerate(state)}
    for name, home in homes.items():
        torch.save({name: state[name]}, directory / "shards" / home)
    (directory / "shards/pytorch_model.bin.index.json").write_text(
        json.dumps({"weight_map": homes})
    )
    kinds = ("float8_e4m3fnuz", "float8_e5m2fnuz")
    small = {kind: torch.tensor([0.5, -3]).to(getattr(torch, kind)) for kind in kinds}
    save_file(small, directory / "float8.safetensors")
    torch.serialization.set_crc32_options(False)
    torch.save(state, directory / "no-crc.pth")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
