import random

import pytest

from tests.fuzzing.targets import Targets, write_seed_files

TARGETS = [name for name in vars(Targets) if name[0] != "_" and name not in ("seeds", "run")]


@pytest.fixture(scope="module")
def seed_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("seeds")
    write_seed_files(directory)
    return directory


def mutated(rng, seed):
    data = bytearray(seed)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        new = rng.choice(
            [
                b"",
                b"\0",
                b"\xff" * 9 + b"\1",
                bytes([rng.randrange(256)]),
                bytes([rng.choice(seed)]),
            ]
        )
        data[at : at + rng.choice([0, 1, 1, 1, 5])] = new
    return bytes(data)


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_gives_right_values_or_our_error(seed_files, tmp_path, name):
    targets, rng = Targets(seed_files, tmp_path), random.Random(name)
    seeds = targets.seeds()[name]
    if name not in ("graph", "name_files"):  # these seeds serve several readers, and not all fit
        getattr(targets, name)(seeds[0])
    for _ in range(400):
        targets.run(name, mutated(rng, rng.choice(seeds)))
