"""Prints one table: ours, the best stock way, and the floor, as medians of alternating runs."""

import argparse
import os
import re
import statistics
import tempfile
from pathlib import Path

from benchmarks.processes import clean_start, inside
from benchmarks.rows import Rows


def medians(row, runs):
    if not os.path.exists(row.prefix + "-made"):
        inside("make", "", row.model, row.prefix)()
        Path(row.prefix + "-made").touch()
    samples = {name: [] for name in row.ways}
    for _ in range(runs):
        for name, measure in row.ways.items():
            clean_start(row.prefix, row.from_disk)
            samples[name].append(measure())
    clean_start(row.prefix, row.from_disk)
    return {name: [*map(statistics.median, zip(*pairs))] for name, pairs in samples.items()}


def table_row(title, results):
    def cell(way):
        if way not in results:
            return ""
        seconds, megabytes = results[way]
        ratio = f" (**{seconds / results['ours'][0]:.1f}x**)" if way in stock else ""
        return f"{seconds:.2f} s{ratio}" + (f", {megabytes:,.0f} MB" if megabytes else "")

    stock = [way for way in results if way not in ("ours", "floor")]
    best = min(stock, key=results.get, default="")
    saver = "" if best == "Saver" else cell("Saver")
    cells = [title, cell("ours"), best and f"{best}: {cell(best)}", saver, cell("floor")]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="comma-separated parts of row titles")
    parser.add_argument("--sizes", choices=["all", "short", "usual", "scale"], default="all")
    parser.add_argument("--directory", help="keep the checkpoints here; all sizes need 50 GB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = Rows(arguments.directory or scratch)
        print("| Job | Ours | Best stock way | Saver, if slower | Floor |\n" + "|---" * 5 + "|")
        for sizes, group in (
            ("short", rows.short),
            ("usual", rows.usual),
            ("scale", rows.at_scale),
        ):
            for row in group() if arguments.sizes in ("all", sizes) else ():
                if any(part in row.title for part in re.split(r",(?!\d)", arguments.only)):
                    print(table_row(row.title, medians(row, arguments.runs)), flush=True)


if __name__ == "__main__":
    main()
