"""Trains a vision model on part of Fashion-MNIST, in PyTorch and by the recipe of docs/onnx.md.

spool's model is scored one image at a time in ONNX Runtime, and its --weights file is loaded back into PyTorch and
scored there. It needs torch, torchvision, timm, onnxscript and onnxruntime. Hugging Face has ResNet-18.
"""

import argparse
import copy
import gzip
import logging
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

TRAINING_IMAGES = 800
TEST_IMAGES = 1000
BATCH = 32


@dataclass
class Job:
    model: Callable[[], nn.Module]
    side: int
    epochs: int
    rate: float
    # How far below PyTorch's accuracy a run may end. From random weights, runs differ by several points.
    allowed_points: float


JOBS = {
    "resnet18": Job(lambda: timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10), 56, 4, 1e-3, 3),
    "mobilenet_v2": Job(lambda: torchvision.models.mobilenet_v2(num_classes=10), 56, 8, 1e-3, 8),
}


@dataclass
class Images:
    x: Tensor
    labels: Tensor

    def accuracy(self, scores: Tensor) -> float:
        return 100 * float((scores.argmax(1) == self.labels).float().mean())


def read_images(folder: Path, part: str, count: int, side: int) -> Images:
    def read(kind: str, header: int, size: int) -> Tensor:
        with gzip.open(folder / f"{part}-{kind}-ubyte.gz") as file:
            return torch.tensor(np.frombuffer(file.read(header + size), np.uint8, offset=header))

    grey = read("images-idx3", 16, count * 28 * 28).view(count, 1, 28, 28) / 255
    x = F.interpolate((grey - 0.286) / 0.353, side, mode="bilinear").repeat(1, 3, 1, 1)
    return Images(x, read("labels-idx1", 8, count).long())


def score(model: nn.Module, test: Images) -> float:
    with torch.no_grad():
        return test.accuracy(torch.cat([model.eval()(part) for part in test.x.split(100)]))


def train_in_torch(model: nn.Module, job: Job, data: Images) -> None:
    optimizer = torch.optim.Adam(model.train().parameters(), job.rate)
    for _ in range(job.epochs):
        for rows in torch.randperm(len(data.x)).split(BATCH):
            optimizer.zero_grad()
            F.cross_entropy(model(data.x[rows]), data.labels[rows]).backward()
            optimizer.step()


def export(model: nn.Module, example: Tensor, path: Path, exporter: str) -> None:
    options: dict[str, Any] = {"optimize": False, "dynamic_shapes": ({0: "batch"},), "verbose": False}
    if exporter == "legacy":
        options = {"dynamo": False, "training": torch.onnx.TrainingMode.TRAINING, "dynamic_axes": {"x": {0: "batch"}}}
    # Tracing runs the model, which would move its running statistics.
    torch.onnx.export(copy.deepcopy(model).train(), (example,), path, input_names=["x"], **options)


def score_singly(path: Path, test: Images) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return test.accuracy(torch.tensor(np.concatenate([session.run(None, {"x": x[None].numpy()})[0] for x in test.x])))


def train_in_spool(spool: Path, job: Job, folder: Path, seed: int) -> None:
    options = f"--standard-loss cross-entropy --epochs {job.epochs} --rate {job.rate} --batch {BATCH} --seed {seed}"
    files = "model.onnx --data train.npz -o tuned.onnx --weights tuned.safetensors"
    command = [str(spool.resolve()), "train", *files.split(), *options.split(), "--threads", "1", "--quiet"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spool", type=Path, help="the program, such as build/bin/spool")
    parser.add_argument("model", choices=JOBS)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    runs = ["torch", "dynamo", "legacy"]
    parser.add_argument("--only", nargs="+", choices=runs, default=runs, help="PyTorch, or spool by one exporter")
    parser.add_argument("--seed", type=int, default=0, help="decides the order of the images and dropout's masks")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)

    job = JOBS[arguments.model]
    data = read_images(arguments.data, "train", TRAINING_IMAGES, job.side)
    test = read_images(arguments.data, "t10k", TEST_IMAGES, job.side)
    torch.manual_seed(0)
    start = job.model()
    accuracies = {}
    for run in arguments.only:
        model = copy.deepcopy(start)
        if run == "torch":
            torch.manual_seed(arguments.seed)
            train_in_torch(model, job, data)
            accuracies[run] = score(model, test)
            print(f"PyTorch: {accuracies[run]:.1f}%", flush=True)
            continue
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.savez(folder / "train.npz", x=data.x.numpy(), target=data.labels.numpy())
            export(model, data.x[:2], folder / "model.onnx", run)
            train_in_spool(arguments.spool, job, folder, arguments.seed)
            accuracies[run] = score_singly(folder / "tuned.onnx", test)
            model.load_state_dict(load_file(folder / "tuned.safetensors"))
        print(f"spool, {run}: {accuracies[run]:.1f}%, and back in PyTorch {score(model, test):.1f}%", flush=True)
    return int(min(accuracies.values()) < accuracies.get("torch", 0) - job.allowed_points)


if __name__ == "__main__":
    sys.exit(main())
