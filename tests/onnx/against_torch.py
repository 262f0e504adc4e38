"""Exports models with both of PyTorch's exporters, and compares spool's outputs and gradients with PyTorch's.

Exporters rename, transpose, reorder and join weights. So every trained number is given a value of its own, and is
found again by that value. A number that is missing from spool's parameters fails the check, and so does a stranger
among them, such as a mask or a literal. Each model must also train with no --train or --freeze, unless its
case says that the older exporter leaves a tensor undecided.
"""

import argparse
import copy
import itertools
import json
import logging
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

TOLERANCE = 1e-4


class MobileNetBlock(nn.Module):
    """An inverted residual with squeeze and excitation."""

    def __init__(self) -> None:
        super().__init__()
        self.widen = nn.Sequential(nn.Conv2d(4, 16, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU6())
        self.depthwise = nn.Sequential(
            nn.Conv2d(16, 16, 3, padding=1, groups=16, bias=False), nn.BatchNorm2d(16), nn.Hardswish()
        )
        self.excite = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 4, 1), nn.ReLU(), nn.Conv2d(4, 16, 1), nn.Hardsigmoid()
        )
        self.narrow = nn.Sequential(nn.Conv2d(16, 4, 1, bias=False), nn.BatchNorm2d(4), nn.Dropout(0.2))

    def forward(self, x: Tensor) -> Tensor:
        wide = self.depthwise(self.widen(x))
        return x + self.narrow(wide * self.excite(wide))


class UNet(nn.Module):
    """Three levels down, and three ways back up."""

    def __init__(self) -> None:
        super().__init__()

        def stage(before: int, after: int, padding: Any = "zeros") -> nn.Module:
            convolution = nn.Conv2d(before, after, 3, padding=1, padding_mode=padding)
            return nn.Sequential(convolution, nn.GroupNorm(2, after), nn.SiLU())

        self.down = nn.ModuleList([stage(3, 4, "reflect"), stage(4, 6), stage(6, 8), stage(8, 8)])
        self.enlarge = nn.ModuleList(
            [
                nn.ConvTranspose2d(8, 8, 2, stride=2),
                nn.Upsample(scale_factor=2, mode="bilinear"),
                nn.Upsample(scale_factor=2, mode="nearest"),
            ]
        )
        self.up = nn.ModuleList([stage(16, 6), stage(12, 4), stage(8, 4)])
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.down[0](x)]
        for stage in self.down[1:]:
            skips.append(stage(F.max_pool2d(skips[-1], 2)))
        y = skips.pop()
        for enlarge, stage in zip(self.enlarge, self.up):
            y = stage(torch.cat([enlarge(y), skips.pop()], 1))
        return F.interpolate(self.head(y), scale_factor=2, mode="bilinear", align_corners=True)


class Tagger(nn.Module):
    """Two layers of a bidirectional LSTM."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(5, 6, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(12, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0])


class Decoder(nn.Module):
    """One block masks by a buffer and one by is_causal. The head is tied, and has a learned temperature."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(11, 8)
        self.positions = nn.Parameter(torch.zeros(16, 8))
        self.temperature = nn.Parameter(torch.zeros(()))
        self.register_buffer("mask", torch.ones(16, 16).tril())
        self.project = nn.ModuleList(nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 24)) for _ in range(2))
        self.mix = nn.ModuleList(nn.Linear(8, 8) for _ in range(2))
        self.feed = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 12), nn.GELU(), nn.Linear(12, 8)) for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, length = x.shape
        y = self.tokens(x) * 8**0.5 + self.positions[:length]
        for block in range(2):
            heads = self.project[block](y).view(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4)
            q, k, v = heads[0], heads[1], heads[2]
            if block == 0:
                scores = (q @ k.transpose(2, 3) / 2).masked_fill(self.mask[:length, :length] == 0, float("-inf"))
                attended = scores.softmax(-1) @ v
            else:
                attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            y = y + self.mix[block](attended.transpose(1, 2).reshape(batch, length, 8))
            y = y + self.feed[block](y)
        return F.linear(y, self.tokens.weight) * self.temperature


class Rotary(nn.Module):
    """Its buffers are sinusoids, rotary tables and frequencies, and a mask. Its norm is written out."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(11, 8)
        self.learned = nn.Parameter(torch.zeros(1, 16, 8))
        self.register_buffer("rates", 100 ** -(torch.arange(4) / 4))
        angles = torch.arange(16)[:, None] * self.rates
        self.register_buffer("table", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        self.register_buffer("cosines", angles.cos().repeat(1, 2))
        self.register_buffer("sines", angles.sin().repeat(1, 2))
        self.register_buffer("future", torch.full((16, 16), -1e4).triu(1))
        self.scale = nn.Parameter(torch.zeros(8))
        self.project = nn.Linear(8, 24, bias=False)
        self.head = nn.Linear(8, 3)

    def forward(self, x: Tensor) -> Tensor:
        def rotated(z: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
            return z * cosines + torch.cat([-z[..., 4:], z[..., :4]], -1) * sines

        length = x.shape[1]
        y = self.tokens(x) + self.table[:length] + self.learned[:, :length]
        heads = self.project(self.scale * (y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)))
        angles = (torch.arange(length)[:, None] * self.rates).repeat(1, 2)
        q = rotated(heads[..., :8], angles.cos(), angles.sin())
        k = rotated(heads[..., 8:16], self.cosines[:length], self.sines[:length])
        return self.head(y + (q @ k.transpose(1, 2) + self.future[:length, :length]).softmax(-1) @ heads[..., 16:])


class WithLoss(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.model(x)
        return y, y.sin().mean()


@dataclass
class Case:
    model: Callable[[], nn.Module]
    make_input: Callable[[int, int], Tensor]
    named_axes: dict[int, str]
    # Folding multiplies a batch norm into the convolution before it, which leaves neither's weights.
    survives_folding: bool = True
    # An axis that torch.export cannot leave free.
    fixed_by_dynamo: int | None = None
    # The parameters that only dynamo's record tells from buffers.
    undecided: tuple[str, ...] = ()


CASES = {
    "mobilenet": Case(MobileNetBlock, lambda b, n: torch.randn(b, 4, n, 6), {0: "batch", 2: "height"}, False),
    "unet": Case(UNet, lambda b, n: torch.randn(b, 3, 8 * n, 16), {0: "batch", 2: "height"}),
    "lstm": Case(Tagger, lambda b, n: torch.randn(b, n, 5), {0: "batch", 1: "sequence"}, fixed_by_dynamo=1),
    "decoder": Case(
        Decoder, lambda b, n: torch.randint(11, (b, n)), {0: "batch", 1: "sequence"}, undecided=("model.temperature",)
    ),
    "rotary": Case(Rotary, lambda b, n: torch.randint(11, (b, n)), {0: "batch", 1: "sequence"}),
}


class Mismatch(Exception):
    pass


def give_distinct_values(model: nn.Module) -> None:
    count = sum(weight.numel() for weight in model.parameters())
    values = (torch.randperm(count) + 0.2 + 0.6 * torch.rand(count)) / count - 0.5
    nn.utils.vector_to_parameters(values, model.parameters())
    for weight in model.parameters():
        weight.data = weight.data.clone()
    for name, buffer in model.named_buffers():
        if "running" in name:
            buffer.uniform_(0.6, 1.5)


def export(model: nn.Module, case: Case, path: Path, dynamo: bool, fold: bool) -> None:
    options: dict[str, Any] = {"dynamic_axes": {"x": case.named_axes}, "do_constant_folding": fold}
    if dynamo:
        axes = {axis: name for axis, name in case.named_axes.items() if axis != case.fixed_by_dynamo}
        options = {"dynamic_shapes": (axes,), "optimize": fold, "verbose": False}
    example = (case.make_input(2, 3),)
    torch.onnx.export(model, example, path, input_names=["x"], output_names=["y", "loss"], dynamo=dynamo, **options)


def call(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise Mismatch(done.stderr.strip())
    return done.stdout


def locate(model: nn.Module, parameters: list[dict]) -> np.ndarray:
    """For each number in spool's parameters, its position among the model's."""
    owners = [name for name, weight in model.named_parameters() for _ in range(weight.numel())]
    positions = {value: i for i, value in enumerate(nn.utils.parameters_to_vector(model.parameters()).tolist())}
    found = []
    for parameter in parameters:
        values = np.array(parameter["data"], np.float32).tolist()
        if not all(value in positions for value in values):
            raise Mismatch(f"{parameter['name']} is a parameter, but not a weight")
        found += [positions[value] for value in values]
    if missing := sorted({owners[i] for i in set(range(len(owners))) - set(found)}):
        raise Mismatch(f"no parameter holds {', '.join(missing)}")
    return np.array(found)


def error(name: str, got: np.ndarray, expected: Tensor) -> float:
    """The largest difference, as a share of the largest magnitude."""
    if got.shape != tuple(expected.shape):
        raise Mismatch(f"{name} has shape {got.shape}, not {tuple(expected.shape)}")
    share = float(np.abs(got - expected.detach().numpy()).max()) / max(float(expected.detach().abs().max()), 1e-6)
    if not share <= TOLERANCE:
        raise Mismatch(f"{name} is off by {share:.1e}")
    return share


def check_training(spool: Path, case: Case, folder: Path, before: list[dict], dynamo: bool) -> None:
    undecided = tuple(parameter["name"] for parameter in before if parameter.get("undecided"))
    if undecided != (() if dynamo else case.undecided):
        raise Mismatch(f"the undecided tensors are {undecided}")
    np.savez(folder / "data.npz", x=case.make_input(2, 3).numpy())
    options = ["--loss", "loss", "--epochs", 1, "--quiet", *(["--train", "*"] if undecided else [])]
    call(spool, "train", folder / "model.onnx", "--data", folder / "data.npz", *options, "-o", folder / "tuned.onnx")
    call(spool, "import", folder / "tuned.onnx", "-o", folder / "tuned.json", "--single-file")
    after = json.loads((folder / "tuned.json").read_text())["parameters"]
    if still := [parameter["name"] for parameter in after if parameter["data"] in [old["data"] for old in before]]:
        raise Mismatch(f"training left {', '.join(still)} alone")


def check(spool: Path, case: Case, folder: Path, dynamo: bool, fold: bool) -> str:
    torch.manual_seed(0)
    model = WithLoss(case.model()).eval()
    give_distinct_values(model)
    export(model, case, folder / "model.onnx", dynamo, fold)
    call(spool, "import", folder / "model.onnx", "-o", folder / "graph.json", "--single-file")
    graph = json.loads((folder / "graph.json").read_text())
    # Running statistics are parameters too, but have no gradient.
    statistics = {name for node in graph["nodes"] if node["op"] == "BatchNormalization" for name in node["inputs"][3:]}
    positions = locate(model, [parameter for parameter in graph["parameters"] if parameter["name"] not in statistics])
    check_training(spool, case, folder, graph["parameters"], dynamo)
    shape = graph["inputs"][0]["shape"]
    named = [isinstance(shape[axis], str) for axis in case.named_axes]

    outputs, gradients = [], []
    model.double()
    for sizes in ((2, 3), (5, 7), (1, 2)):
        x = case.make_input(*(size if free else fixed for size, free, fixed in zip(sizes, named, (2, 3))))
        np.save(folder / "x.npy", x.numpy())
        y, loss = model(x.double() if x.is_floating_point() else x)
        expected = torch.autograd.grad(loss, list(model.parameters()))
        for mode in ([], ["--eager"]):
            arguments = [folder / "graph.json", f"x={folder / 'x.npy'}", *mode]
            got = json.loads(call(spool, "run", *arguments))["y"]
            outputs.append(error("y", np.array(got["data"], float).reshape(got["shape"]), y))
            results = list(json.loads(call(spool, "grad", *arguments, "--of", "loss")).values())[1:]
            # The gradients of a weight's copies add up.
            totals = np.bincount(positions, np.concatenate([np.array(result["data"], float) for result in results]))
            parts = np.split(totals, np.cumsum([gradient.numel() for gradient in expected])[:-1])
            for (name, _), part, gradient in zip(model.named_parameters(), parts, expected):
                gradients.append(error(f"the gradient of {name}", part, gradient.flatten()))
    return f"x {shape}, output {max(outputs):.1e}, {len(expected)} gradients {max(gradients):.1e}"


class Repeated(nn.Module):
    """Its layers start equal, one is called twice, and its head is tied."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(11, 8)
        block = nn.Sequential(
            nn.Linear(8, 8), nn.LayerNorm(8), nn.Tanh(), nn.BatchNorm1d(5), nn.Linear(8, 8, bias=False)
        )
        self.blocks = nn.ModuleList(copy.deepcopy(block) for _ in range(3))
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, x: Tensor) -> Tensor:
        y = self.tokens(x)
        for block in (*self.blocks, self.blocks[0]):
            y = y + block(y)
        return self.head(y)


def check_weights(spool: Path, folder: Path, dynamo: bool, fold: bool, training: bool) -> str:
    """Three steps in spool, loaded back from --weights, must give the state that three steps in PyTorch do."""
    torch.manual_seed(0)
    model = WithLoss(Repeated()).train(training)
    x = torch.randint(11, (40, 5))
    options: dict[str, Any] = {"dynamic_shapes": ({0: "batch"},), "optimize": fold, "verbose": False}
    if not dynamo:
        mode = torch.onnx.TrainingMode.PRESERVE
        options = {"dynamic_axes": {"x": {0: "batch"}}, "do_constant_folding": fold, "training": mode}
    path = folder / "model.onnx"
    torch.onnx.export(model, (x[:2],), path, input_names=["x"], output_names=["y", "loss"], dynamo=dynamo, **options)
    np.savez(folder / "data.npz", x=x.numpy())
    settings = "--loss loss --optimizer sgd --rate 0.1 --epochs 3 --batch 40 --quiet".split()
    files = ["--data", folder / "data.npz", "-o", folder / "tuned.onnx", "--weights", folder / "weights.npz"]
    call(spool, "train", path, *settings, *files)
    tuned = copy.deepcopy(model)
    weights = {name: torch.tensor(values) for name, values in np.load(folder / "weights.npz").items()}
    if unexpected := tuned.load_state_dict(weights, strict=False).unexpected_keys:
        raise Mismatch(f"PyTorch has no {', '.join(unexpected)}")

    optimizer = torch.optim.SGD(model.train().parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(x)[1].backward()
        optimizer.step()
    # PyTorch's running variance divides by the count less 1, and ONNX's by the count.
    compared = [name for name in model.state_dict() if not name.endswith(("running_var", "num_batches_tracked"))]
    errors = [error(name, tuned.state_dict()[name].numpy(), model.state_dict()[name]) for name in compared]
    return f"{len(errors)} tensors {max(errors):.1e}"


def passes(label: str, run: Callable[[Path], str]) -> bool:
    try:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{label}: {run(Path(folder))}", flush=True)
    except Mismatch as mismatch:
        print(f"{label}: FAILED: {mismatch}", flush=True)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spool", type=Path, help="the program, such as build/bin/spool")
    parser.add_argument("--only", choices=[*CASES, "weights"], help="check one model")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    results = []
    for (name, case), dynamo, fold in itertools.product(CASES.items(), (False, True), (False, True)):
        if arguments.only in (None, name) and (case.survives_folding or not fold):
            run = partial(check, arguments.spool, case, dynamo=dynamo, fold=fold)
            results.append(passes(f"{name}, dynamo={dynamo}, fold={fold}", run))
    for dynamo, fold, training in itertools.product((False, True), repeat=3):
        if arguments.only in (None, "weights"):
            run = partial(check_weights, arguments.spool, dynamo=dynamo, fold=fold, training=training)
            results.append(passes(f"weights, dynamo={dynamo}, fold={fold}, training={training}", run))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
