#!/usr/bin/env python3
"""Times bench_control beside CasADi's generated C and beside JAX, on one core. It needs casadi, jax and gcc."""

import argparse
import ctypes
import json
import math
import operator
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import casadi
import jax
import jax.numpy as jnp
import numpy as np

STAGES, STATES, STAGE_INPUTS = 50, 11, 13

# Each gives `repeat`, which calls a function so often. Python's own cost for a call would be most of a short one's time.
REPEAT_CASADI = """
void repeat(long calls, const double *x, double *y) {
  static const double *arguments[4096]; static double *results[4096], work[1 << 20]; static casadi_int integers[4096];
  int (*volatile call)(const double **, double **, casadi_int *, double *, int) = model;
  for (; calls > 0; --calls) { arguments[0] = x; results[0] = y; call(arguments, results, integers, work, 0); }
}"""
REPEAT_SPOOL = """
void repeat(long calls, const double *x, double *y) {
  model_status (*volatile call)(const double *, double *) = model_run;
  for (; calls > 0; --calls) call(x, y);
}"""

POINTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Neg": operator.neg,
    "Greater": operator.gt,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Equal": casadi.eq,
    "And": casadi.logic_and,
    "Or": casadi.logic_or,
    "Not": casadi.logic_not,
    "Where": casadi.if_else,
    "Sin": casadi.sin,
    "Cos": casadi.cos,
    "Sqrt": casadi.sqrt,
    "Square": lambda x: x * x,
}


class Timing(NamedTuple):
    checksum: float
    microseconds: float
    build_ms: float


def point(size: int) -> Any:
    return 0.4 * np.cos(np.arange(size))


def least_microseconds(repeat: Callable[[int], object]) -> float:
    """As in measure.hpp."""
    least, calls, runs = math.inf, 1, 0
    while runs < 100:
        start = time.perf_counter()
        repeat(calls)
        elapsed = (time.perf_counter() - start) * 1e6
        least = min(least, elapsed / calls)
        calls, runs = (2 * calls, runs) if elapsed < 2000 else (calls, runs + 1)
    return least


def from_graph(path: Path) -> casadi.Function:
    """The function of a graph of scalars, so that both sides start from the same arithmetic."""
    graph = json.loads(path.read_text())
    x = casadi.SX.sym("x", graph["inputs"][0]["shape"][0])
    values = {"x": x} | {c["name"]: casadi.SX([float(n) for n in c["data"]]) for c in graph["constants"]}
    for node in graph["nodes"]:
        inputs = [values[name] for name in node["inputs"]]
        if node["op"] in ("Reshape", "Unsqueeze", "Identity"):
            results = inputs[:1]
        elif node["op"] == "Split":
            results = casadi.vertsplit(inputs[0])
        elif node["op"] == "Concat":
            results = [casadi.vertcat(*inputs)]
        else:
            results = [POINTWISE[node["op"]](*inputs)]
        values.update(zip(node["outputs"], results, strict=True))
    return casadi.Function("f", [x], [values["y"]])


def weighted_sum(y: Any) -> Any:
    return casadi.dot(y, 1 + point(y.numel()))


def casadi_routes(folder: Path) -> dict[str, casadi.Function]:
    """Scalar expressions for the arm and for a stage, and a map of the stage for a trajectory."""

    def of(x: Any, y: Any) -> casadi.Function:
        return casadi.Function("model", [x], [y], {"cse": True})

    routes = {}
    x = casadi.SX.sym("x", 21)
    for name in ("inverse", "forward"):
        y = from_graph(folder / f"{name}.json")(x)
        routes[name], routes[f"{name}_jacobian"] = of(x, y), of(x, casadi.jacobian(y, x))
    routes["inverse_hessian"] = of(x, casadi.hessian(weighted_sum(routes["inverse"](x)), x)[0])

    stage, s = from_graph(folder / "stage.json"), casadi.SX.sym("s", STAGE_INPUTS)
    stages = casadi.MX.sym("stages", STAGE_INPUTS, STAGES)
    blocks = {"jacobians": casadi.jacobian(stage(s), s), "hessians": casadi.hessian(weighted_sum(stage(s)), s)[0]}
    for name, block in blocks.items():
        routes[f"stage_{name}"] = of(stages, of(s, block).map(STAGES)(stages))

    z = casadi.MX.sym("z", STAGE_INPUTS * (STAGES + 1))
    rows = casadi.reshape(z, STAGE_INPUTS, STAGES + 1)
    defects = casadi.vec(stage.map(STAGES)(rows[:, :STAGES]) - rows[:STATES, 1:])
    routes["sparse_jacobian"] = of(z, casadi.jacobian(defects, z))
    routes["sparse_hessian"] = of(z, casadi.hessian(weighted_sum(defects), z)[0])
    return routes


def compiled_c(source: Path, repeat: str, inputs: int, outputs: int) -> Callable[[], Timing]:
    source.write_text(source.read_text() + repeat)
    start = time.perf_counter()
    library = source.with_suffix(".so")
    subprocess.run(["gcc", "-O2", "-march=native", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    build_ms = (time.perf_counter() - start) * 1e3
    run, x, y = ctypes.CDLL(str(library)).repeat, point(inputs), np.zeros(outputs)

    def measure() -> Timing:
        microseconds = least_microseconds(lambda calls: run(ctypes.c_long(calls), x.ctypes, y.ctypes))
        return Timing(float(y @ y), microseconds, build_ms)

    return measure


def casadi_as_c(function: casadi.Function, source: Path) -> Callable[[], Timing]:
    generator = casadi.CodeGenerator(source.name)
    generator.add(function)
    generator.generate(f"{source.parent}/")
    return compiled_c(source, REPEAT_CASADI, function.nnz_in(0), function.nnz_out(0))


def jax_log_density(rows: int) -> Callable[[], Timing]:
    """As in models.hpp. The calls are a loop inside one compiled function, as a sampler's would be."""
    counter, groups = np.arange(rows), rows // 20
    features = np.cos(0.7 * np.arange(4 * rows)).reshape(rows, 4)
    outcomes, group = (np.cos(2.3 * counter) > 0).astype(float), 11 * counter % groups

    @jax.value_and_grad
    def density(theta: Any) -> Any:
        logits = features @ theta[:4] + theta[4:][group]
        return jnp.sum(outcomes * logits - jax.nn.softplus(logits)) - 0.5 * jnp.sum(theta**2)

    def call(_: Any, state: Any) -> Any:
        value, gradient = density(state[0])
        return state[0] + 1e-300 * gradient, state[1] + value

    repeat = jax.jit(lambda calls, theta: jax.lax.fori_loop(0, calls, call, (theta, 0.0)))
    theta = jnp.asarray(point(4 + groups))
    start = time.perf_counter()
    jax.block_until_ready(repeat(1, theta))
    build_ms = (time.perf_counter() - start) * 1e3
    value, gradient = density(theta)
    checksum = float(value**2 + gradient @ gradient)
    return lambda: Timing(checksum, least_microseconds(lambda n: jax.block_until_ready(repeat(n, theta))), build_ms)


def run_spool(*command: Path) -> dict[str, Timing]:
    lines = subprocess.check_output(command, text=True).splitlines()
    return {line.split()[0]: Timing(*map(float, line.split()[1:])) for line in lines if not line.startswith("#")}


def print_row(name: str, pairs: list[tuple[Timing, Timing]]) -> None:
    for theirs, ours in pairs:
        if not math.isclose(theirs.checksum, ours.checksum, rel_tol=1e-8):
            raise SystemExit(f"{name}: the checksum is {ours.checksum}, but the peer's is {theirs.checksum}")
    cells = [
        f"{statistics.median(t.microseconds for t in side):.3g} | {statistics.median(t.build_ms for t in side):,.0f}"
        for side in zip(*pairs, strict=True)
    ]
    lead = statistics.median(theirs.microseconds / ours.microseconds for theirs, ours in pairs)
    print(f"| {name} | {' | '.join(cells)} | {lead:.2f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/bench_control"))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    jax.config.update("jax_enable_x64", True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run_spool(args.program, folder)
        routes = casadi_routes(folder)
        peers = {name: casadi_as_c(function, folder / f"peer_{name}.c") for name, function in routes.items()}
        peers |= {f"log_density_{rows}": jax_log_density(rows) for rows in (100, 1000, 100_000)}
        exported = {
            name: compiled_c(folder / f"{name}.c", REPEAT_SPOOL, 21, routes[name].numel_out(0))
            for name in ("inverse_jacobian", "forward_jacobian", "inverse_hessian")
        }
        rows: dict[str, list[tuple[Timing, Timing]]] = {}
        for _ in range(args.runs):
            ours = run_spool(args.program)
            theirs = {name: measure() for name, measure in peers.items()}
            theirs |= {name: ours[f"{name}_by_hand"] for name in ours if f"{name}_by_hand" in ours}
            for name, timing in theirs.items():
                rows.setdefault(name, []).append((timing, ours[name]))
            for name, measure in exported.items():
                rows.setdefault(f"{name}, exported as C", []).append((theirs[name], measure()))

    print("| Case | Peer, µs | Its build, ms | spool, µs | Its build, ms | Lead |\n|---|--:|--:|--:|--:|--:|")
    for name, pairs in rows.items():
        print_row(name, pairs)


if __name__ == "__main__":
    main()
