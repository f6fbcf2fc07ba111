"""Prints one table: ours, the best stock way, and the floor, as medians of alternating runs."""

import argparse
import glob
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.jobs import warm_memory

ENVIRONMENT = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
COMMAND = [sys.executable, "-m", "tf1_restore"]


def output_of(command):
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done


def inside(directory, job, way, model, python=sys.executable):
    """Times the work alone: not imports, and not building the model."""
    command = [python, "-m", "benchmarks.jobs", job, way, model, directory]
    return lambda: json.loads(output_of(command).stdout.splitlines()[-1])


def whole(*command, warm=None):
    """Times a whole process."""

    def measure():
        if warm:
            warm_memory(warm)
        start = time.perf_counter()
        done = output_of(["/usr/bin/time", "-f", "%M", *command])
        return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6

    return measure


def rows(directory):
    """Each row: its title, its model, ours, the stock ways by name, and the floor."""

    def row(title, job, model, stock, reads=1, python=sys.executable):
        ways = {way: inside(directory, job, way, model, python) for way in ("ours", *stock)}
        return title, model, ways.pop("ours"), ways, inside(directory, "read", str(reads), model)

    pythons = {"": sys.executable, " on 1.15": os.environ.get("TF115_PYTHON", "")}
    sizes = {"bert": "BERT-large", "resnet": "ResNet-50", "small": "5,000 variables"}
    for suffix, python in pythons.items():
        if not os.path.exists(python):
            print("No rows for 1.15: run `make setup TF=1.15` first.", file=sys.stderr)
            continue
        for model, size in sizes.items():
            # slim's way is a Saver too, and a restore op for each of 5,000 variables takes minutes.
            stock = ["Saver", *(["slim", "init_from_checkpoint"] if model != "small" else [])]
            yield row(f"restore {size}{suffix}", "restore", model, stock, python=python)
    yield row("copy ResNet-50", "copy", "resnet", ["Variable.load"])
    yield row("import ResNet-50", "import_graph", "resnet", ["import_meta_graph"])
    yield row("freeze ResNet-50", "freeze", "resnet", ["freeze_graph"])
    yield row("check BERT-large", "check", "bert", ["load_checkpoint"])
    yield row("diff BERT-large", "diff", "bert", ["load_checkpoint"], reads=2)

    resnet, bert = (os.path.join(directory, model, "model") for model in ("resnet", "bert"))
    inspect = [sys.executable, "-m", "tensorflow.python.tools.inspect_checkpoint"]
    stock = {"inspect_checkpoint": whole(*inspect, f"--file_name={resnet}")}
    yield (
        "ls ResNet-50",
        "resnet",
        whole(*COMMAND, "ls", resnet),
        stock,
        whole(sys.executable, "-c", ""),
    )
    rename = [
        *COMMAND,
        "rename",
        "--ckpt_path",
        bert,
        "--save_path",
        bert + "-out",
        "--add_prefix=net/",
    ]
    stock = {"SaveV2": inside(directory, "save_renamed", "SaveV2", "bert")}
    copy = whole("sh", "-c", 'cp "$0".data-* "$0-out" && sync', bert, warm="bert")
    yield "rename BERT-large", "bert", whole(*rename, warm="bert"), stock, copy
    yield "rename BERT-large, --link", "bert", whole(*rename, "--link"), stock, copy


def medians(ways, runs, directory):
    samples = {name: [] for name in ways}
    for _ in range(runs):
        for name, measure in ways.items():
            for path in glob.glob(os.path.join(directory, "*", "model-out*")):
                os.remove(path)
            os.sync()
            samples[name].append(measure())
    return {name: [*map(statistics.median, zip(*pairs))] for name, pairs in samples.items()}


def table_row(title, best, results):
    def cell(way):
        seconds, megabytes = results[way]
        ratio = "" if way == "ours" else f" (**{seconds / results['ours'][0]:.1f}x**)"
        return f"{seconds:.2f} s{ratio}, {megabytes:,.0f} MB"

    saver = cell("Saver") if "Saver" in results else ""
    cells = [title, cell("ours"), f"{best}: {cell(best)}", saver, f"{results['floor'][0]:.2f} s"]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="comma-separated parts of row titles")
    parser.add_argument("--directory", help="keep the checkpoints here for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = arguments.directory or scratch
        print("| Job | Ours | Best stock way | Saver | Floor |\n" + "|---" * 5 + "|")
        for title, model, ours, stock, floor in rows(directory):
            if not any(part in title for part in arguments.only.split(",")):
                continue
            if not os.path.exists(os.path.join(directory, model, "model-tuned.index")):
                inside(directory, "make", "", model)()
            results = medians({"ours": ours, **stock, "floor": floor}, arguments.runs, directory)
            best = min(stock, key=results.get)
            print(table_row(title, best, results), flush=True)


if __name__ == "__main__":
    main()
