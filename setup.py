# Python 2 must be able to parse this file, to reach the message below.
import re
import sys

if sys.version_info < (3, 7):  # noqa: UP036
    sys.exit("tf1_restore needs Python 3.7 or later, and this is " + sys.version.split()[0] + ".")

from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
INIT = (HERE / "tf1_restore" / "__init__.py").read_text(encoding="utf-8")

setup(
    name="tf1_restore",
    version=re.findall(r'__version__ = "(.+)"', INIT)[0],
    description="Restore part of a TensorFlow checkpoint, and never be silently wrong.",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["tf1_restore", "tf1_restore.*"]),
    package_data={"tf1_restore": ["py.typed"]},
    python_requires=">=3.7",
    # Installing must change nothing in a working environment, so each lower bound is the oldest
    # release that works, and no package here requires another. `make test-install` holds both.
    install_requires=[
        "absl-py>=0.7",
        "cramjam>=2.0",
        # pip on Python 3.7 would otherwise pick a later release that has no wheel there.
        'cramjam<=2.8.3; python_version < "3.8"',
        "google-crc32c>=1.0",
        "numpy>=1.14.5",
        "protobuf>=3.6.1",
        "typing-extensions>=3.7.4",
    ],
    extras_require={
        "completion": ["shtab>=1.5"],
        "h5py": ["h5py>=2.9"],
        "ml_dtypes": ["ml_dtypes"],
        "tensorflow": [
            'tensorflow==1.15.5; python_version < "3.8"',
            # TensorFlow 1.15 declares no upper bound, and does not import with a later protobuf.
            'protobuf<3.21; python_version < "3.8"',
            'tensorflow>=2.13; python_version >= "3.8"',
        ],
        "test": [
            "hypothesis",
            "joblib",
            "packaging",
            "pytest>=7",
            "pytest-xdist>=3.2",
            "safetensors",
            "shtab",
            "tf_slim",
            # The tests build a wheel without a network.
            'setuptools>=68; python_version < "3.8"',
            'setuptools>=70.1; python_version >= "3.8"',
            "wheel",
        ],
    },
    entry_points={"console_scripts": ["tf1-restore = tf1_restore.cli.main:main"]},
)
