"""Prints the growth table: each job at one and at ten times its size.

Its arguments are the number of runs, and a part of the rows' titles.
"""

import gc
import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.growing import DIMENSIONS
from tests.support.stock import tf


def seconds(dimension, size):
    with tempfile.TemporaryDirectory() as directory, tf.Graph().as_default():
        work = dimension.prepare(size, Path(directory))
        gc.collect()  # what the preparation left is no part of the work
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def main(runs="3", only=""):
    logging.disable(logging.WARNING)
    print("| Dimension | Size | Time | At ten times | Growth |\n" + "|---" * 5 + "|")
    for dimension in (each for each in DIMENSIONS if only in each.title):
        seconds(dimension, dimension.size)  # imports
        small, large = (
            statistics.median(seconds(dimension, size) for _ in range(int(runs)))
            for size in (dimension.size, 10 * dimension.size)
        )
        cells = f"{dimension.size:,} | {small:.3f} s | {large:.3f} s | {large / small:.1f}x"
        print(f"| {dimension.title} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
