"""Times the eager tape beside LibTorch, the compiler, a long scan, and an epoch of the demo beside PyTorch.

To include LibTorch, set LIBTORCH to its folder.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / "build/bin"
CORES = sorted(os.sched_getaffinity(0))
# The options of each setting in which the workloads run.
SETTINGS = {
    "one thread": "--threads 1",
    "two threads": "--threads 2",
    "odd sizes": "--threads 1 --odd-sizes",
    "float64": "--threads 1 --float64",
}

Row = dict[str, Any]


def output_of(*command: object, threads: int = 1) -> str:
    """Runs a command on as many cores as it has threads."""
    words = [str(word) for word in command]
    print("running", *words, file=sys.stderr)
    return subprocess.check_output(words, text=True, preexec_fn=lambda: os.sched_setaffinity(0, CORES[:threads]))


def json_rows(text: str) -> list[Row]:
    return [json.loads(line) for line in text.splitlines()]


def medians(runs: Iterable[list[Row]]) -> list[Row]:
    """Merges repeated runs row by row, taking the median of each number."""
    return [
        {key: value if isinstance(value, str) else median(row[key] for row in rows) for key, value in rows[0].items()}
        for rows in zip(*runs, strict=True)
    ]


def scaled(value: float, base: int, units: list[str]) -> str:
    while value >= base and len(units) > 1:
        value, units = value / base, units[1:]
    return f"{float(f'{value:.3g}'):g} {units[0]}"


def duration(microseconds: float) -> str:
    return scaled(microseconds, 1000, ["µs", "ms", "s"])


def memory(count: float) -> str:
    return scaled(count, 1024, ["B", "KiB", "MiB", "GiB"])


def markdown_table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] + ["---:"] * (len(rows[0]) - 1), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def workload_rows(options: str, runs: int) -> list[Row]:
    programs = ["bench_replay", *(["bench_libtorch"] if "LIBTORCH" in os.environ else [])]
    words = options.split()

    def run() -> list[Row]:
        results = [json_rows(output_of(BIN / program, *words, threads=int(words[1]))) for program in programs]
        return [{key: value for row in rows for key, value in row.items()} for rows in zip(*results, strict=True)]

    return medians(run() for _ in range(runs))


def workloads(runs: int) -> list[str]:
    # The other settings are only for the table beside LibTorch.
    names = list(SETTINGS) if "LIBTORCH" in os.environ else ["one thread"]
    settings = {name: workload_rows(SETTINGS[name], runs) for name in names}
    costs, leads = [], []
    for i, row in enumerate(settings["one thread"]):
        costs.append(
            {
                "Workload": row["name"],
                "Tape": duration(row["eager_us"]),
                "A plan's lead over the tape": f"{row['eager_us'] / row['plan_us']:.2f}×",
                "Compiling the plan": duration(1000 * row["compile_ms"]),
                "Its workspace": memory(row["workspace_bytes"]),
            }
        )
        if "libtorch_us" in row:
            line = {name: f"{rows[i]['libtorch_us'] / rows[i]['eager_us']:.2f}×" for name, rows in settings.items()}
            leads.append({"The tape's lead over LibTorch": row["name"]} | line)
    return [markdown_table(rows) for rows in (costs, leads) if rows]


def compile_time() -> str:
    return markdown_table(
        [
            {"Chain of": row["name"], "Nodes": f"{row['nodes']:,}", "Compiling": duration(1000 * row["compile_ms"])}
            for row in json_rows(output_of(BIN / "bench_compile_time"))
        ]
    )


def scan_memory() -> str:
    cells = []
    for steps in (10_000, 1_000_000):
        modes = ("plain", "checkpointed")
        rows = {mode: json.loads(output_of(BIN / "bench_scan_memory", mode, steps)) for mode in modes}
        if not math.isclose(rows["plain"]["gradient_norm"], rows["checkpointed"]["gradient_norm"], rel_tol=1e-6):
            sys.exit(f"checkpointing changes the gradient of {steps} steps")
        cells += [
            {
                "Scan": mode,
                "Steps": f"{steps:,}",
                "Workspace": memory(row["workspace_bytes"]),
                "Peak of the process": memory(row["peak_bytes"]),
                "Time": duration(1000 * row["run_ms"]),
            }
            for mode, row in rows.items()
        ]
    return markdown_table(cells)


def demo(data: str, runs: int) -> str:
    def epoch_us(*command: object) -> float:
        log = output_of(*command, threads=len(CORES))
        return 1e6 * median(float(seconds) for seconds in re.findall(r"^epoch .* ([\d.]+) s$", log, re.MULTILINE))

    times = [
        (
            epoch_us(BIN / "fashion_mnist", data, ROOT / "build/fashion_mnist.json"),
            epoch_us(sys.executable, ROOT / "bench/torch_epoch.py", data),
        )
        for _ in range(runs)
    ]
    ours, theirs = map(median, zip(*times))
    cells = {"Threads": str(len(CORES)), "PyTorch": duration(theirs), "spool": duration(ours)}
    return markdown_table([cells | {"Lead": f"{theirs / ours:.2f}×"}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is over (default: 3)")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist", help="Fashion-MNIST's gzipped files")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    print(*workloads(options.runs), compile_time(), scan_memory(), demo(options.data, options.runs), sep="\n\n")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
