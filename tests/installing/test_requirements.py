"""What can be told of an installation without a package index."""

import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.installing.checkout import OLD_PINS, copy_checkout

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata

# For each Python, the latest TensorFlow that has a wheel and that we mean users to get.
TENSORFLOW_FOR = {
    "3.7": "1.15.5",
    "3.8": "2.13.1",
    "3.9": "2.20.0",
    **dict.fromkeys(["3.10", "3.11", "3.12", "3.13"], "2.22.1"),
}


@pytest.fixture(scope="module")
def declared(tmp_path_factory):
    checkout = copy_checkout(tmp_path_factory.mktemp("checkout"))
    subprocess.run([sys.executable, "setup.py", "-q", "egg_info"], cwd=checkout, check=True)
    return metadata.Distribution.at(checkout / "tf1_restore.egg-info").requires


def in_force(requirements, **environment):
    parsed = map(Requirement, requirements or [])
    return [r for r in parsed if not r.marker or r.marker.evaluate({"extra": "", **environment})]


def refused(requirements, versions):
    named = ((canonicalize_name(r.name), r) for r in requirements)
    return [str(r) for name, r in named if name in versions and versions[name] not in r.specifier]


def pinned_in(path):
    rows = [line.split("==") for line in path.read_text().splitlines() if line[0] != "#"]
    return {canonicalize_name(name): version for name, version in rows}


@pytest.mark.parametrize("pins", sorted(OLD_PINS.iterdir()), ids=lambda path: path.stem)
def test_the_requirements_admit_what_an_old_environment_holds(declared, pins):
    for python in TENSORFLOW_FOR:
        assert refused(in_force(declared, python_version=python), pinned_in(pins)) == []


def test_each_lower_bound_is_the_release_that_is_tested(declared):
    tested = pinned_in(OLD_PINS / "tf1.14.txt")
    bounds = [(r.name, s) for r in in_force(declared) for s in r.specifier if s.operator == ">="]
    assert (
        bounds and [name for name, s in bounds if Version(s.version) != Version(tested[name])] == []
    )


def test_no_requirement_brings_another_package(declared):
    for python in TENSORFLOW_FOR:
        for requirement in in_force(declared, python_version=python):
            assert in_force(metadata.requires(requirement.name)) == [], requirement


@pytest.mark.parametrize("python", TENSORFLOW_FOR)
def test_the_extra_admits_a_tensorflow_that_exists(declared, python):
    requirements = in_force(declared, python_version=python, extra="tensorflow")
    assert "tensorflow" in [r.name for r in requirements]
    assert refused(requirements, {"tensorflow": TENSORFLOW_FOR[python]}) == []


def test_only_the_extra_holds_protobuf_back_for_tensorflow_1(declared):
    latest = {"protobuf": "4.24.4"}
    assert refused(in_force(declared, python_version="3.7", extra="tensorflow"), latest)
    assert not refused(in_force(declared, python_version="3.7"), latest)
