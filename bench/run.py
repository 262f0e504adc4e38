"""Builds and runs one benchmark, which prints the figures of a page in docs/. Further options go to the benchmark.

A benchmark that needs other engines installs them from PyPI in build/peers. Set PYTHON to use an interpreter of your
own instead.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "build/peers"
EXPORTER = "onnxscript torch"
# CHOLMOD and OpenBLAS would start threads of their own, whose waiting would count as Ceres's time.
ONE_THREAD = {"OMP_THREAD_LIMIT": "1", "OPENBLAS_NUM_THREADS": "1"}


class Benchmark(NamedTuple):
    """A command is a script in bench/ or a program in build/bin, with its arguments."""

    page: str
    targets: str
    commands: list[str]
    packages: str = ""


BENCHMARKS = {
    "control": Benchmark("performance", "bench_control", ["control/race.py"], "casadi jax"),
    "synthetic": Benchmark("performance", "spool_cli", ["models/synthetic.py"], "jax torch"),
    "gradients": Benchmark("performance", "spool_cli", ["models/gradients.py"], f"{EXPORTER} torchvision transformers"),
    "vision": Benchmark("performance", "spool_cli", ["models/vision.py"], f"{EXPORTER} onnxruntime torchvision"),
    "decode": Benchmark("performance", "spool_cli", ["models/decode.py"], f"{EXPORTER} onnxruntime transformers"),
    "minilm": Benchmark("performance", "spool_cli bench_encoder", ["minilm.py"], "onnxruntime torch transformers"),
    "kernels": Benchmark("performance", "bench_kernels", ["bench_kernels"]),
    "engine": Benchmark("performance", "engine_benchmarks fashion_mnist", ["report.py"], "numpy torch"),
    "gradbench": Benchmark("performance", "spool-gradbench", ["gradbench/compare.py"]),
    "solve": Benchmark("constraints", "bench_control bench_solve", ["control/solve.py"], "casadi jax"),
    "footprint": Benchmark("embedding", "spool_installed spool_shared", ["footprint.py"]),
    "steady-memory": Benchmark("faults", "bench_steady_memory", ["bench_steady_memory"]),
    "fine-tune": Benchmark("fine-tuning", "spool_cli", ["fine_tune.py"], f"{EXPORTER} transformers"),
    "fits": Benchmark("large-fits", "bench_fits", ["bench_fits", "bench_fits growth"]),
    "scale": Benchmark("limits", "spool_cli", ["scale.py build/bin/spool"]),
    "poisson": Benchmark("linear-algebra", "bench_poisson", ["bench_poisson 64 --dense"]),
    "accuracy": Benchmark("numerics", "bench_accuracy", ["bench_accuracy"]),
    "ode": Benchmark("ode", "bench_ode", ["ode/peers.py"], "casadi diffrax scipy"),
    "fine-tune-vision": Benchmark(
        "onnx",
        "spool_cli",
        [f"fine_tune_vision.py build/bin/spool {model}" for model in ("resnet18", "mobilenet_v2")],
        f"{EXPORTER} onnxruntime timm torchvision",
    ),
    "scalars": Benchmark("scalars", "bench_scalars", ["bench_scalars"]),
    "sparse": Benchmark("sparse", "bench_sparse", ["bench_sparse"]),
}


def python_with(packages: list[str]) -> str:
    if "PYTHON" in os.environ or not packages:
        return os.environ.get("PYTHON", sys.executable)
    if not PEERS.exists():
        subprocess.check_call([sys.executable, "-m", "venv", PEERS])
    subprocess.check_call([PEERS / "bin/pip", "install", "--quiet", "--disable-pip-version-check", *packages])
    return str(PEERS / "bin/python")


def run(benchmark: Benchmark, options: list[str]) -> None:
    subprocess.check_call([ROOT / "dev", "build", *benchmark.targets.split()])
    python = python_with(benchmark.packages.split())
    for program, *arguments in map(str.split, benchmark.commands):
        if program.endswith(".py"):
            subprocess.check_call([python, "-B", f"bench/{program}", *arguments, *options], cwd=ROOT)
        else:
            subprocess.check_call([f"build/bin/{program}", *arguments, *options], cwd=ROOT, env=os.environ | ONE_THREAD)


def main() -> None:
    listing = "\n".join(f"  {name:18}docs/{benchmark.page}.md" for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"benchmarks, and the pages that show them:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, metavar="NAME")
    parser.add_argument("options", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if arguments.name is None:
        return parser.print_help()
    run(BENCHMARKS[arguments.name], arguments.options)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
