"""Times spool's derivatives beside GradBench's hand-written ones and CoDiPack's, and prints a Markdown table."""

import argparse
import json
import math
import os
import random
import statistics
import string
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PEERS = ("manual", "codipack")
SEED = 31337
TOLERANCE = 1e-7

Fields = dict[str, Any]


class Inputs:
    """Inputs distributed as GradBench's evals make them. Each method is named after its eval."""

    def __init__(self, checkout: Path) -> None:
        self.checkout = checkout
        self.random = random.Random(SEED)

    def uniform(self, *shape: int) -> Any:
        return [self.uniform(*shape[1:]) for _ in range(shape[0])] if shape else self.random.random()

    def normal(self, *shape: int) -> Any:
        return [self.normal(*shape[1:]) for _ in range(shape[0])] if shape else self.random.gauss(0, 1)

    def gmm(self) -> Fields:
        d, k, n = 20, 25, 1000
        sizes = {"d": d, "k": k, "n": n, "m": 0, "gamma": 1.0}
        factors = {"q": self.normal(k, d), "l": self.normal(k, d * (d - 1) // 2)}
        return sizes | factors | {"x": self.normal(n, d), "alpha": self.normal(k), "mu": self.uniform(k, d)}

    def lse(self) -> Fields:
        return {"x": self.uniform(1_280_000)}

    def llsq(self) -> Fields:
        return {"x": self.uniform(128), "n": 4096}

    def ode(self) -> Fields:
        return {"x": self.uniform(10_000), "s": 100}

    def det(self) -> Fields:
        return {"A": self.uniform(9 * 9), "ell": 9}

    def lstm(self) -> Fields:
        layers, bits = 4, 14
        # GradBench's sequence is the bits of a text whose widest character needs 14. The work is the same for any text.
        text = self.random.choices(string.ascii_letters + " ", k=1024)
        return {
            "main_params": self.uniform(2 * layers, 4 * bits),
            "extra_params": self.uniform(3, bits),
            "state": self.uniform(2 * layers, bits),
            "sequence": [[float(bit) for bit in f"{ord(character):0{bits}b}"] for character in text],
        }

    def ba(self) -> Fields:
        lines = (self.checkout / "evals/ba/data/ba1_n49_m7776_p31843.txt").read_text("utf-8").splitlines()
        (n, m, p), cam, x, (w,), feat = ([json.loads(word) for word in line.split()] for line in lines[:5])
        return {"n": n, "m": m, "p": p, "cam": cam, "x": x, "w": w, "feat": feat}

    def kmeans(self) -> Fields:
        points = self.uniform(10_000, 16)
        return {"points": points, "centroids": points[-100:]}


@dataclass(frozen=True)
class Eval:
    derivative: str
    size: str
    make: Callable[[Inputs], Fields]


EVALS = {
    "gmm": Eval("jacobian", "d=20 k=25 n=1,000", Inputs.gmm),
    "lse": Eval("gradient", "n=1,280,000", Inputs.lse),
    "llsq": Eval("gradient", "n=4,096 m=128", Inputs.llsq),
    "ode": Eval("gradient", "n=10,000 s=100", Inputs.ode),
    "det": Eval("gradient", "9 × 9", Inputs.det),
    "lstm": Eval("jacobian", "l=4 c=1,024", Inputs.lstm),
    "ba": Eval("jacobian", "file 1", Inputs.ba),
    "kmeans": Eval("dir", "k=100 n=10,000 d=16", Inputs.kmeans),
}


@dataclass(frozen=True)
class Result:
    output: Any
    timings: list[Fields]

    def milliseconds(self, name: str) -> float:
        return float(statistics.median(t["nanoseconds"] for t in self.timings if t["name"] == name)) / 1e6


def run_spool(program: Path, name: str, fields: Fields) -> Result:
    message = {"id": 0, "kind": "evaluate", "module": name, "function": EVALS[name].derivative, "input": fields}
    reply = json.loads(subprocess.check_output([program], input=json.dumps(message) + "\n", text=True))
    if not reply["success"]:
        sys.exit(f"{name}: {reply['error']}")
    return Result(reply["output"], reply["timings"])


def run_peer(program: Path, name: str, fields: Fields) -> Result:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        file.write(json.dumps(fields))
        file.flush()
        lines = subprocess.check_output([program, file.name, EVALS[name].derivative], text=True).splitlines()
    return Result(json.loads(lines[0]), [json.loads(line) for line in lines[1:]])


def numbers(value: Any) -> Iterator[float]:
    if isinstance(value, list):
        for item in value:
            yield from numbers(item)
    else:
        yield math.nan if value is None else value


def agree(got: Any, want: Any) -> bool:
    """Whether each number matches, relative to itself or to a thousandth of the largest in its field."""
    if isinstance(want, dict):
        return isinstance(got, dict) and got.keys() == want.keys() and all(agree(got[key], want[key]) for key in want)
    ours, theirs = list(numbers(got)), list(numbers(want))
    floor = 1e-3 * max(map(abs, theirs))
    close = (abs(a - b) <= TOLERANCE * (abs(b) + floor) for a, b in zip(ours, theirs, strict=True))
    return len(ours) == len(theirs) and all(close)


def measure(name: str, options: argparse.Namespace) -> dict[str, float]:
    """Gives each tool's time, and spool's time to compile, as medians over the rounds."""
    fields = EVALS[name].make(Inputs(options.checkout)) | {"min_runs": 3, "min_seconds": options.seconds}
    times: dict[str, list[float]] = {key: [] for key in ("spool", "compile", *PEERS)}
    for _ in range(options.rounds):
        ours = run_spool(options.spool, name, fields)
        times["spool"].append(ours.milliseconds("evaluate"))
        times["compile"].append(ours.milliseconds("compile"))
        for peer in PEERS:
            theirs = run_peer(options.checkout / "tools" / peer / "bin" / name, name, fields)
            if not agree(ours.output, theirs.output):
                sys.exit(f"{name}: spool and {peer} disagree")
            times[peer].append(theirs.milliseconds("evaluate"))
    return {key: statistics.median(values) for key, values in times.items()}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="GradBench, with tools/manual/bin and tools/codipack/bin built")
    parser.add_argument("--evals", nargs="+", choices=EVALS, default=list(EVALS), help="default: all")
    parser.add_argument("--spool", type=Path, default=ROOT / "build/bin/spool-gradbench", help="the program to time")
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each tool takes (default: 3)")
    parser.add_argument("--seconds", type=float, default=0.5, help="the least time of a turn (default: 0.5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    print_row("Eval", "spool", "Hand-written", "CoDiPack", "Over hand-written", "Over CoDiPack", "Compiling")
    print("|---" + "|--:" * 6 + "|")
    leads = []
    for name in options.evals:
        times = measure(name, options)
        leads.append([times[peer] / times["spool"] for peer in PEERS])
        durations = (f"{figure(times[tool])} ms" for tool in ("spool", *PEERS))
        ratios = (f"{figure(lead)}×" for lead in leads[-1])
        print_row(f"{name} {EVALS[name].size}", *durations, *ratios, f"{figure(times['compile'])} ms")
    means = (f"{figure(statistics.geometric_mean(column))}×" for column in zip(*leads, strict=True))
    print_row("Geometric mean", "", "", "", *means, "")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
