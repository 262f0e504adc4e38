"""The few operators of the synthetic workloads, in PyTorch, in JAX and as the nodes of a spool graph."""

from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as functional

jax.config.update("jax_enable_x64", True)


def causal_mask(tokens: int) -> Any:
    return np.triu(np.full((tokens, tokens), -1e9, "float32"), 1)


TORCH = SimpleNamespace(
    **{name: getattr(torch, name) for name in ("add", "matmul", "sin", "sum", "relu", "reshape")},
    gelu=functional.gelu,
    transpose=torch.permute,
    cross_entropy=functional.cross_entropy,
    scale=lambda x, factor: x * factor,
    linear=lambda x, w, b: torch.addmm(b, x, w),
    cube_max=lambda x, row, z, shape: torch.maximum(torch.maximum(x**3, row.expand(shape)), z),
    conv=lambda x, w: functional.conv2d(x, w, padding=1),
    pool=lambda x: functional.max_pool2d(x, 2),
    norm=lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
    attend=lambda q, k, v, tokens, depth: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
)

JAX = SimpleNamespace(
    **{name: getattr(jnp, name) for name in ("add", "matmul", "sin", "sum", "reshape", "transpose")},
    relu=jax.nn.relu,
    gelu=lambda x: jax.nn.gelu(x, approximate=False),
    cross_entropy=lambda x, labels: -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], 1).mean(),
    scale=lambda x, factor: x * factor,
    linear=lambda x, w, b: x @ w + b,
    cube_max=lambda x, row, z, shape: jnp.maximum(jnp.maximum(x**3, row), z),
    conv=lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"),
    pool=lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
    norm=lambda x, gain, bias: (
        (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias
    ),
    attend=lambda q, k, v, tokens, depth: jax.nn.softmax(q @ k.swapaxes(2, 3) * depth**-0.5 + causal_mask(tokens)) @ v,
)


class GraphWriter:
    """Collects the same calls for a graph file, where a value is its name."""

    OPERATORS = {"matmul": "MatMul", "norm": "LayerNormalization", "cross_entropy": "SoftmaxCrossEntropyLoss"}

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.nodes: list[dict[str, Any]] = []
        self.constants: list[dict[str, Any]] = []

    def node(self, op: str, *inputs: str, **attrs: object) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append({"op": op, "inputs": inputs, "outputs": [name], "attrs": attrs})
        return name

    def constant(self, value: object, dtype: Any) -> str:
        name, array = f"c{len(self.constants)}", np.array(value, dtype)
        data = array.ravel().tolist()
        self.constants.append({"name": name, "dtype": array.dtype.name, "shape": array.shape, "data": data})
        return name

    def __getattr__(self, name: str) -> Any:
        return lambda *inputs: self.node(self.OPERATORS.get(name, name.capitalize()), *inputs)

    def sum(self, x: str) -> str:
        return self.node("ReduceSum", x, keepdims=False)

    def reshape(self, x: str, shape: tuple[int, ...]) -> str:
        return self.node("Reshape", x, self.constant(shape, "int64"))

    def transpose(self, x: str, order: tuple[int, ...]) -> str:
        return self.node("Transpose", x, perm=order)

    def scale(self, x: str, factor: float) -> str:
        return self.mul(x, self.constant(factor, self.dtype))

    def linear(self, x: str, w: str, b: str) -> str:
        return self.add(self.matmul(x, w), b)

    def cube_max(self, x: str, row: str, z: str, shape: tuple[int, ...]) -> str:
        return self.max(self.cube(x), self.expand(row, self.constant(shape, "int64")), z)

    def conv(self, x: str, w: str) -> str:
        return self.node("Conv", x, w, pads=[1, 1, 1, 1])

    def pool(self, x: str) -> str:
        return self.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])

    def attend(self, q: str, k: str, v: str, tokens: int, depth: int) -> str:
        scores = self.scale(self.matmul(q, self.transpose(k, (0, 1, 3, 2))), depth**-0.5)
        return self.matmul(self.softmax(self.add(scores, self.constant(causal_mask(tokens), self.dtype))), v)
