"""Checks and times torchvision's models on one image, beside ONNX Runtime.

It needs onnxruntime, onnxscript, torch and torchvision. The weights are seeded, so nothing is downloaded.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import racing
import torch
import torchvision

MODELS = ["resnet18", "resnet50", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "squeezenet1_1"]
IMAGE = (3, 224, 224)
TOLERANCE = 1e-3


def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    # With their initial statistics, the norms would let the signal die out, and any two results would agree.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model(torch.randn(4, *IMAGE))
        # A classifier that starts at zero would hide any error before it.
        for weight in model.parameters():
            if weight.dim() == 2 and not weight.any():
                weight.normal_(0, 0.02)
    example = (torch.randn(1, *IMAGE),)
    torch.onnx.export(
        model.eval(), example, path, input_names=["x"], output_names=["y"], external_data=False, verbose=False
    )


def race(name: str, image: Path, options: argparse.Namespace) -> None:
    model = options.folder / f"{name}.onnx"
    if not model.exists():
        export(name, model)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session, inputs = onnxruntime.InferenceSession(model, settings), dict(np.load(image))
    got = racing.spool_results(model, image)["y"]
    difference = racing.checked_difference(name, got, session.run(None, inputs)[0], TOLERANCE)
    theirs, ours = racing.in_turns(
        options.rounds,
        lambda: racing.median_ms(lambda: session.run(None, inputs)),
        lambda: racing.spool_ms(model, image, options.threads),
    )
    racing.print_row(name, racing.duration(theirs), racing.duration(ours), f"{theirs / ours:.2f}×", f"{difference:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="torchvision's names")
    options = racing.start(parser)
    image = options.folder / "image.npz"
    np.savez(image, x=np.random.default_rng(0).standard_normal((1, *IMAGE), dtype=np.float32))
    racing.print_header("Model", f"ONNX Runtime {onnxruntime.__version__}", "spool", "Lead", "Difference")
    for name in options.models:
        race(name, image, options)


if __name__ == "__main__":
    main()
