"""Checks and times torchvision's models on one image, beside ONNX Runtime.

It needs onnxruntime, onnxscript, torch and torchvision. The weights are seeded, so nothing is downloaded.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torchvision

BUILD = Path(__file__).resolve().parent.parent / "build"
MODELS = ["resnet18", "resnet50", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "squeezenet1_1"]
CORES = sorted(os.sched_getaffinity(0))
IMAGE = (3, 224, 224)
TOLERANCE = 1e-4
ROUNDS = 3
CALLS = 25


def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    # With their initial statistics, the norms would let the signal die out, and any two results would agree.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model(torch.randn(4, *IMAGE))
    example = (torch.randn(1, *IMAGE),)
    torch.onnx.export(
        model.eval(), example, path, input_names=["x"], output_names=["y"], external_data=False, verbose=False
    )


def race(model: Path, image: Path, threads: int) -> str:
    """The cells of a row: each engine's time, the lead, and how far apart the results are."""
    os.sched_setaffinity(0, CORES[:threads])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    inputs = {"x": np.load(image)}

    def spool(command: str) -> Any:
        arguments = [str(BUILD / "bin/spool"), command, str(model), f"x={image}", "--threads", str(threads)]
        return json.loads(subprocess.check_output(arguments))

    def time_peer() -> float:
        start = time.perf_counter()
        session.run(None, inputs)
        return 1e3 * (time.perf_counter() - start)

    expected = session.run(None, inputs)[0].ravel()
    difference = np.linalg.norm(spool("run")["y"]["data"] - expected) / np.linalg.norm(expected)
    if not difference <= TOLERANCE:
        raise SystemExit(f"{model.stem}: the results differ by {difference:.1e}")

    peer_times, spool_times = [], []
    for _ in range(ROUNDS):
        peer_times.append(statistics.median(time_peer() for _ in range(CALLS)))
        spool_times.append(spool("bench")["median_us"] / 1e3)
    theirs, ours = statistics.median(peer_times), statistics.median(spool_times)
    return f"{ours:.2f} ms | {theirs:.2f} ms | {theirs / ours:.2f}× | {difference:.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="torchvision's names")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--folder", type=Path, default=BUILD / "vision", help="where the exported models are kept")
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    image = arguments.folder / "image.npy"
    np.save(image, np.random.default_rng(0).standard_normal((1, *IMAGE), dtype=np.float32))
    print(f"| Model | Threads | spool | ONNX Runtime {onnxruntime.__version__} | Lead | Difference |")
    print("|---|--:|--:|--:|--:|--:|")
    for threads in arguments.threads:
        for name in arguments.models:
            model = arguments.folder / f"{name}.onnx"
            if not model.exists():
                export(name, model)
            print(f"| {name} | {threads} | {race(model, image, threads)} |", flush=True)


if __name__ == "__main__":
    main()
