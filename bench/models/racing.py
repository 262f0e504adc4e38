"""What the races share: their options, the cores and instructions that they run on, the clock, and the table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

BUILD = Path(__file__).resolve().parents[2] / "build"


def start(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parses the command line. Libraries read their settings as they load, so this starts the script again in them."""
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 from every engine")
    parser.add_argument("--rounds", type=int, default=3, help="the turns that each engine takes (default: 3)")
    parser.add_argument("--folder", type=Path, default=BUILD / "races", help="where exported models are kept")
    options = parser.parse_args()
    settings = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "SPOOL_RACE_THREADS"], str(options.threads))
    if options.avx2:
        if "LD_PRELOAD" not in os.environ:
            subprocess.check_call([BUILD.parent / "dev", "build", "hide_avx512"])
        settings["LD_PRELOAD"] = str(BUILD / "bench/libhide_avx512.so")
    if not settings.items() <= os.environ.items():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
        os.execve(sys.executable, [sys.executable, "-B", *sys.argv], os.environ | settings)
    options.folder.mkdir(parents=True, exist_ok=True)
    return options


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def spool(*words: object) -> str:
    return output_of(BUILD / "bin/spool", *words)


def spool_results(graph: Path, inputs: Path) -> dict[str, Any]:
    results = inputs.with_suffix(".results.npz")
    spool("run", graph, "--inputs", inputs, "-o", results)
    return dict(np.load(results))


def spool_ms(graph: Path, inputs: Path, threads: int) -> float:
    return json.loads(spool("bench", graph, "--inputs", inputs, "--threads", threads))["median_us"] / 1e3


def median_ms(call: Callable[[], object]) -> float:
    """As `spool bench` does it: a fifth of a second to warm up, and then the median over a second and five calls."""
    for seconds, least in ((0.2, 1), (1, 5)):
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < least or time.perf_counter() < end:
            begin = time.perf_counter()
            call()
            times.append(time.perf_counter() - begin)
    return 1e3 * statistics.median(times)


def in_turns(rounds: int, *engines: Callable[[], float]) -> list[float]:
    """The median of each engine's times."""
    return [statistics.median(times) for times in zip(*[[engine() for engine in engines] for _ in range(rounds)])]


def checked_difference(what: str, got: Any, expected: Any, tolerance: float) -> float:
    """The norm of the difference, over that of the peer's result. A wrong answer is not worth timing."""
    got, expected = (np.ravel(x).astype(np.float64) for x in (got, expected))
    difference = float(np.linalg.norm(got - expected) / np.linalg.norm(expected))
    if not difference <= tolerance:
        sys.exit(f"{what}: spool differs from its peer by {difference:.1e}")
    return difference


def duration(milliseconds: float) -> str:
    value, unit = (1000 * milliseconds, "µs") if milliseconds < 1 else (milliseconds, "ms")
    return f"{float(f'{value:.3g}'):g} {unit}"


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
