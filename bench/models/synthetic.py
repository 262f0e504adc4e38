"""Checks and times the loss and gradients of six small workloads, beside PyTorch and JAX.

It needs jax and torch. The peers' times include Python's call overhead, which is most of JAX's on chain and tiny.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import racing
import torch
from engines import JAX, TORCH, GraphWriter

# It leaves room for a float32 rounding that tips a ReLU or a maximum.
TOLERANCE = 2e-3
RANDOM = np.random.default_rng(0)


class Workload(NamedTuple):
    """`loss` takes an engine, the list of weights, and then the data."""

    loss: Callable[..., Any]
    weights: list[Any]
    data: list[Any]


def normal(*shape: int) -> Any:
    return (RANDOM.standard_normal(shape) * 0.1).astype("float32")


def perceptron(sizes: list[int], batch: int) -> Workload:
    def loss(ops: Any, weights: list[Any], x: Any, labels: Any) -> Any:
        for i in range(0, len(weights) - 2, 2):
            x = ops.relu(ops.linear(x, weights[i], weights[i + 1]))
        return ops.cross_entropy(ops.linear(x, weights[-2], weights[-1]), labels)

    weights = [w for rows, columns in zip(sizes, sizes[1:]) for w in (normal(rows, columns), normal(columns))]
    return Workload(loss, weights, [normal(batch, sizes[0]), RANDOM.integers(0, sizes[-1], batch)])


def chain() -> Workload:
    def loss(ops: Any, weights: list[Any]) -> Any:
        x = weights[0]
        for _ in range(250):
            x = ops.add(ops.scale(x, 0.99), ops.scale(ops.sin(x), 0.01))
        return x

    return Workload(loss, [np.array(0.5)], [])


def fusion(n: int = 2048) -> Workload:
    weights = [normal(n, n), normal(n), normal(n, n)]
    return Workload(lambda ops, weights: ops.sum(ops.cube_max(*weights, (n, n))), weights, [])


def cnn(batch: int = 64) -> Workload:
    def loss(ops: Any, weights: list[Any], x: Any, labels: Any) -> Any:
        for filters in weights[:2]:
            x = ops.pool(ops.relu(ops.conv(x, filters)))
        return ops.cross_entropy(ops.matmul(ops.reshape(x, (batch, -1)), weights[2]), labels)

    weights = [normal(16, 1, 3, 3), normal(32, 16, 3, 3), normal(1568, 10)]
    return Workload(loss, weights, [normal(batch, 1, 28, 28), RANDOM.integers(0, 10, batch)])


def transformer(batch: int = 8, tokens: int = 64, width: int = 128, heads: int = 4, layers: int = 2) -> Workload:
    depth, swapped = width // heads, (0, 2, 1, 3)

    def loss(ops: Any, weights: list[Any], x: Any, labels: Any) -> Any:
        for i in range(layers):
            gain1, bias1, wq, wk, wv, wo, gain2, bias2, up, up_bias, down, down_bias = weights[12 * i : 12 * i + 12]
            h = ops.norm(x, gain1, bias1)
            projected = (ops.reshape(ops.matmul(h, w), (batch, tokens, heads, depth)) for w in (wq, wk, wv))
            attended = ops.attend(*(ops.transpose(part, swapped) for part in projected), tokens, depth)
            x = ops.add(x, ops.matmul(ops.reshape(ops.transpose(attended, swapped), (-1, width)), wo))
            hidden = ops.gelu(ops.linear(ops.norm(x, gain2, bias2), up, up_bias))
            x = ops.add(x, ops.linear(hidden, down, down_bias))
        return ops.cross_entropy(ops.matmul(x, weights[-1]), labels)

    w = width
    layer = [(w,), (w,), *[(w, w)] * 4, (w,), (w,), (w, 4 * w), (4 * w,), (4 * w, w), (w,)]
    weights = [normal(*shape) for shape in [*layer * layers, (w, 65)]]
    return Workload(loss, weights, [normal(batch * tokens, w), RANDOM.integers(0, 65, batch * tokens)])


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "chain": chain,
    "tiny": lambda: perceptron([8, 32, 32, 4], 16),
    "mlp": lambda: perceptron([784, 256, 128, 10], 128),
    "fusion": fusion,
    "cnn": cnn,
    "transformer": transformer,
}


def write_gradient_graph(workload: Workload, graph: Path, inputs: Path) -> list[str]:
    """Gives the names of the loss and of its gradients."""
    weights = {f"w{i}": w for i, w in enumerate(workload.weights)}
    data = {f"x{i}": x for i, x in enumerate(workload.data)}
    writer = GraphWriter(workload.weights[0].dtype)
    loss = workload.loss(writer, list(weights), *data)
    ports = [{"name": name, "dtype": x.dtype.name, "shape": x.shape} for name, x in (weights | data).items()]
    body = {"inputs": ports, "constants": writer.constants, "nodes": writer.nodes, "outputs": [loss]}
    graph.write_text(json.dumps({"format": "spool-graph", "version": 1} | body))
    np.savez(inputs, **weights, **data)
    racing.spool("grad", graph, "--of", loss, "--wrt", ",".join(weights), "-o", graph)
    return [loss, *(f"{name}_grad" for name in weights)]


def race(name: str, options: argparse.Namespace) -> None:
    workload = WORKLOADS[name]()
    weights = [torch.tensor(w, requires_grad=True) for w in workload.weights]
    data = [torch.tensor(x) for x in workload.data]
    jax_arguments = jax.tree.map(jax.numpy.array, [workload.weights, *workload.data])

    def in_torch() -> Any:
        return workload.loss(TORCH, weights, *data)

    in_jax = jax.jit(jax.value_and_grad(lambda *arguments: workload.loss(JAX, *arguments)))
    graph, inputs = options.folder / f"{name}.json", options.folder / f"{name}.npz"
    outputs, got = write_gradient_graph(workload, graph, inputs), racing.spool_results(graph, inputs)
    racing.checked_difference(f"{name} in JAX", got[outputs[0]], in_jax(*jax_arguments)[0], TOLERANCE)
    for output, expected in zip(outputs, [in_torch(), *torch.autograd.grad(in_torch(), weights)], strict=True):
        racing.checked_difference(f"{name}'s {output}", got[output], expected.detach().numpy(), TOLERANCE)

    forward = torch.compile(in_torch) if options.compile else in_torch
    *peers, ours = racing.in_turns(
        options.rounds,
        lambda: racing.median_ms(lambda: torch.autograd.grad(forward(), weights)),
        lambda: racing.median_ms(lambda: jax.block_until_ready(in_jax(*jax_arguments))),
        lambda: racing.spool_ms(graph, inputs, options.threads),
    )
    racing.print_row(name, *map(racing.duration, [*peers, ours]), f"{min(peers) / ours:.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--compile", action="store_true", help="time torch.compile in place of eager PyTorch")
    options = racing.start(parser)
    peer = "torch.compile" if options.compile else "PyTorch"
    racing.print_header("Workload", f"{peer} {torch.__version__}", f"JAX {jax.__version__}", "spool", "Lead")
    for name in options.workloads:
        race(name, options)


if __name__ == "__main__":
    main()
