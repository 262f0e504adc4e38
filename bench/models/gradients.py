"""Checks and times the loss and all the gradients of real architectures, beside PyTorch.

It needs onnxscript, torch, torchvision and transformers. The weights are seeded, so nothing is downloaded. Each model
is exported with its loss, in evaluation mode, and `spool grad` differentiates that graph.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import racing
import torch
import torchvision
import transformers

MODELS = ["gpt2", "bert", "resnet18", "mobilenet_v2"]
TOKENS, IMAGE = 64, (3, 128, 128)
# For all gradients together. One rounding can tip a ReLU, which changes every gradient before it a little.
TOLERANCE = 2e-2


class Classifier(torch.nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, pixels: Any, labels: Any) -> Any:
        return torch.nn.functional.cross_entropy(self.net(pixels), labels)


class Transformer(torch.nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, input_ids: Any, attention_mask: Any, labels: Any, token_type_ids: Any = None) -> Any:
        return self.net(input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids, labels=labels).loss


def transformer(name: str) -> tuple[Any, dict[str, Any]]:
    """The shapes are those of distilgpt2 and of all-MiniLM-L6-v2."""
    rows = 2 if name == "gpt2" else 8
    ids, mask = torch.randint(1000, 30000, (rows, TOKENS)), torch.ones(rows, TOKENS, dtype=torch.int64)
    mask[1, 48:] = 0
    inputs = {"input_ids": ids, "attention_mask": mask}
    if name == "gpt2":
        net = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6, use_cache=False))
        inputs["labels"] = ids.masked_fill(mask == 0, -100)
    else:
        sizes = dict(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
        net = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes))
        inputs["labels"] = torch.randint(2, (rows,))
        # Without these the exporter would fold their embedding into a constant.
        inputs["token_type_ids"] = torch.zeros_like(ids)
    return Transformer(net), inputs


def classifier(name: str) -> tuple[Any, dict[str, Any]]:
    net, pixels = torchvision.models.get_model(name, num_classes=10), torch.randn(4, *IMAGE)
    # With their initial statistics, the norms would let the signal die out.
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.weight.uniform_(0.5, 1.5)
            layer.bias.normal_(0, 0.1)
    net(torch.randn(8, *IMAGE))
    return Classifier(net), {"pixels": pixels, "labels": torch.randint(10, (4,))}


@torch.no_grad()
def build(name: str) -> tuple[Any, dict[str, Any]]:
    """A module that gives the loss, and its inputs."""
    torch.manual_seed(0)
    model, inputs = transformer(name) if name in ("gpt2", "bert") else classifier(name)
    # The exporter merges equal tensors, such as biases that are all zero, which would leave fewer to train.
    for weight in model.parameters():
        if weight.dim() == 1:
            weight += 0.01 * torch.randn_like(weight)
    return model.eval(), inputs


def export(model: Any, inputs: dict[str, Any], path: Path) -> None:
    # The exporter's optimiser would fold each batch norm into its convolution, and leave spool less work than PyTorch.
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["loss"],
        optimize=isinstance(model, Transformer),
        external_data=False,
        verbose=False,
    )
    np.savez(path.with_suffix(".npz"), **{name: value.numpy() for name, value in inputs.items()})


def race(name: str, options: argparse.Namespace) -> None:
    model, inputs = build(name)
    exported, graph, data = (options.folder / f"{name}_loss{suffix}" for suffix in (".onnx", ".json", ".npz"))
    if not data.exists():
        export(model, inputs, exported)
    racing.spool("grad", exported, "--of", "loss", "-o", graph)

    def step(module: Any) -> Any:
        model.zero_grad()
        loss = module(**inputs)
        loss.backward()
        return loss

    got = racing.spool_results(graph, data)
    racing.checked_difference(f"{name}'s loss", got["loss"], step(model).item(), 1e-4)
    # Import keeps some matrices transposed. A tied weight has two names, of which the exporter keeps one.
    got |= {key.replace(".transposed", ""): gradient.T for key, gradient in got.items() if ".transposed" in key}
    weights = {key: w for key, w in model.named_parameters(remove_duplicate=False) if f"{key}_grad" in got}
    if len(weights) != len(list(model.parameters())):
        raise SystemExit(f"{name}: spool has gradients for only {len(weights)} weights")
    ours = np.concatenate([got[f"{key}_grad"].ravel() for key in weights])
    theirs = np.concatenate([weight.grad.numpy().ravel() for weight in weights.values()])
    difference = racing.checked_difference(f"{name}'s gradients", ours, theirs, TOLERANCE)

    peer = torch.compile(model) if options.compile else model
    peer_ms, spool_ms = racing.in_turns(
        options.rounds,
        lambda: racing.median_ms(lambda: step(peer)),
        lambda: racing.spool_ms(graph, data, options.threads),
    )
    cells = [racing.duration(peer_ms), racing.duration(spool_ms), f"{peer_ms / spool_ms:.2f}×", f"{difference:.0e}"]
    racing.print_row(name, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="gpt2, bert, or any of torchvision's names")
    parser.add_argument("--compile", action="store_true", help="time torch.compile in place of eager PyTorch")
    options = racing.start(parser)
    peer = "torch.compile" if options.compile else "PyTorch"
    racing.print_header("Model", f"{peer} {torch.__version__}", "spool", "Lead", "Difference")
    for name in options.models:
        race(name, options)


if __name__ == "__main__":
    main()
