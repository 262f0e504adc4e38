#!/usr/bin/env python3
"""Checks odeint against CVODES, and times it beside CVODES and Diffrax on one core, at equal achieved accuracy.

It needs casadi, diffrax, scipy and gcc.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import casadi
import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from problems import PROBLEMS, Problem, lotka_volterra, robertson
from scipy.optimize import least_squares

# Each side runs at the loosest of these tolerances at which its result is this accurate, relative to its size.
ACCURACY = 1e-6
TOLERANCES = [10 ** (-k / 2) for k in range(6, 23)]
ROUNDS = 3

KINETICS = Problem(robertson, [1, 0, 0], [0.04, 3e7, 1e4], [0, *(10 ** (i / 3 - 3) for i in range(22))])
FIRST_GUESS = np.log(np.array(KINETICS.parameters) * [2, 0.5, 3])
WEIGHTS = np.array([1, 1e4, 1])
PREY = Problem(lotka_volterra, [1, 1], [1.5, 1, 3, 1], [i / 2 for i in range(21)])
STARTS = 1.5 + np.cos(np.arange(2000)).reshape(1000, 2)

# From rtol and atol to a function that does the work.
Route = Callable[[float, float], Callable[[], Any]]
# Gives the work's time in microseconds.
Timer = Callable[[], float]


def run_spool(program: Path, case: str, rtol: float, atol: float) -> dict[str, Any]:
    lines = subprocess.check_output([str(program), case, str(rtol), str(atol)], text=True).splitlines()
    return {line.split()[0]: np.array(line.split()[1:], dtype=float) for line in lines}


def cvodes(problem: Problem, rtol: float, atol: float, sensitivities: bool = False, **options: Any) -> casadi.Function:
    """From y0 and the parameters to a column for each time, which may go on with the sensitivities to their logarithms."""
    t, y, p = casadi.SX.sym("t"), casadi.SX.sym("y", len(problem.y0)), casadi.SX.sym("p", len(problem.parameters))
    slope = casadi.vertcat(*problem.slope(t, y, p))
    if sensitivities:
        s = casadi.SX.sym("s", y.numel(), p.numel())
        change = casadi.jacobian(slope, y) @ s + casadi.jacobian(slope, p) @ casadi.diag(p)
        y, slope = casadi.vertcat(y, casadi.vec(s)), casadi.vertcat(slope, casadi.vec(change))
    options |= {"reltol": rtol, "abstol": atol, "max_num_steps": 10**7}
    solver = casadi.integrator("f", "cvodes", {"t": t, "x": y, "p": p, "ode": slope}, 0, problem.times, options)
    y0, parameters = casadi.MX.sym("y0", len(problem.y0)), casadi.MX.sym("p", p.numel())
    start = casadi.vertcat(y0, casadi.MX.zeros(y.numel() - y0.numel()))
    return casadi.Function("f", [y0, parameters], [solver(x0=start, p=parameters)["xf"]])


def reference(problem: Problem, rtol: float = 1e-14, atol: float = 1e-16) -> tuple[Any, Any]:
    """The rows, and their sensitivities with the parameter last."""
    columns = np.array(cvodes(problem, rtol, atol, sensitivities=True)(problem.y0, problem.parameters))
    blocks = columns.T.reshape(len(problem.times), -1, len(problem.y0))
    return blocks[:, 0], blocks[:, 1:].transpose(0, 2, 1)


def check_accuracy(program: Path) -> bool:
    """An error is in units of atol + rtol times the largest size of that element or of its sensitivities.

    It may be 100. Where CVODES itself misses that at the same tolerance, it may be as large as CVODES's.
    """
    print("| Problem | rtol | Values | Forward | Reverse | On Reals | CVODES's sensitivities |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    passes = True
    for problem in PROBLEMS:
        values, sensitivities = reference(problem)
        for rtol, atol in ((1e-6, 1e-8), (1e-9, 1e-11)):
            results = run_spool(program, problem.slope.__name__, rtol, atol)
            try:
                results["peer"] = reference(problem, rtol, atol)[1]
            except RuntimeError:
                results["peer"] = np.full(sensitivities.shape, np.inf)
            errors = []
            for label, got in results.items():
                wanted = values[..., None] if label == "values" else sensitivities
                unit = atol + rtol * np.abs(wanted).max(axis=(0, 2), keepdims=True)
                errors.append(float(np.max(np.abs(got.reshape(wanted.shape) - wanted) / unit)))
            passes &= all(error <= max(100, errors[-1]) for error in errors)
            print(f"| {problem.slope.__name__} | {rtol:g} | {' | '.join(f'{error:,.1f}' for error in errors)} |")
    return passes


@cache
def kinetics_data() -> Any:
    return reference(KINETICS)[0]


def fit_with(solve: Callable[[Any], tuple[Any, Any]]) -> Callable[[], Any]:
    """`solve` gives the rows and their sensitivities. SciPy asks for both at one point, which one solve then serves."""

    def fit() -> Any:
        at = cache(lambda logs: solve(np.exp(logs)))
        result = least_squares(
            lambda x: ((at(tuple(x))[0] - kinetics_data()) * WEIGHTS).ravel(),
            FIRST_GUESS,
            lambda x: (at(tuple(x))[1] * WEIGHTS[:, None]).reshape(-1, 3),
            method="lm",
        )
        return np.exp(result.x)

    return fit


def cvodes_routes(case: str) -> dict[str, Route]:
    """Each has its right-hand side compiled by gcc."""
    jit: dict[str, Any] = {"jit": True, "compiler": "shell", "jit_options": {"flags": ["-O2", "-march=native"]}}
    adams = jit | {"linear_multistep_method": "adams", "nonlinear_solver_iteration": "functional"}

    def fit(rtol: float, atol: float) -> Callable[[], Any]:
        solver = cvodes(KINETICS, rtol, atol, sensitivities=True, **jit)

        def solve(p: Any) -> tuple[Any, Any]:
            blocks = solver(KINETICS.y0, p).full().T.reshape(-1, 4, 3)
            return blocks[:, 0], blocks[:, 1:].transpose(0, 2, 1)

        return fit_with(solve)

    def without_overhead(x: Any, y: Any, at: Any) -> Callable[[], Any]:
        buffer, call = casadi.Function("f", [x], [casadi.densify(y)]).buffer()
        argument, result = np.array(at, dtype=float), np.zeros(y.numel())
        buffer.set_arg(0, memoryview(argument))
        buffer.set_res(0, memoryview(result))
        return lambda: (call(), buffer, argument, result)[-1]

    def gradient(rtol: float, atol: float, forward: bool) -> Callable[[], Any]:
        p = casadi.MX.sym("p", 4)
        columns = cvodes(PREY, rtol, atol, sensitivities=forward, **adams)(PREY.y0, p)
        miss = columns[:2, :] - 1
        if not forward:
            return without_overhead(p, casadi.gradient(casadi.sumsqr(miss), p), PREY.parameters)
        slopes = [2 * casadi.dot(miss, columns[2 * j + 2 : 2 * j + 4, :]) / p[j] for j in range(4)]
        return without_overhead(p, casadi.vertcat(*slopes), PREY.parameters)

    def trajectories(rtol: float, atol: float) -> Callable[[], Any]:
        y0 = casadi.MX.sym("y0", 2, len(STARTS))
        paths = cvodes(PREY, rtol, atol, **adams).map(len(STARTS))(y0, PREY.parameters)
        return without_overhead(y0, paths, STARTS.ravel())

    if case == "gradient":
        return {"adjoint": partial(gradient, forward=False), "forward": partial(gradient, forward=True)}
    return {"BDF": fit} if case == "fit" else {"Adams": trajectories}


def diffrax_routes(case: str) -> dict[str, Route]:
    def solve(problem: Problem, solver: Any, adjoint: Any, tolerances: Any, y0: Any, p: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jnp.stack(problem.slope(t, y, p))),
            solver,
            0,
            problem.times[-1],
            None,
            jnp.asarray(y0, dtype=float),
            p,
            saveat=diffrax.SaveAt(ts=jnp.array(problem.times)),
            stepsize_controller=diffrax.PIDController(*tolerances),
            adjoint=adjoint,
            throw=False,
        ).ys

    forward, reverse = diffrax.ForwardMode(), diffrax.RecursiveCheckpointAdjoint(256)

    def fit(tolerances: Any, p: Any) -> Any:
        rows = partial(solve, KINETICS, diffrax.Kvaerno5(), forward, tolerances, KINETICS.y0)
        sensitivities, values = jax.jacfwd(lambda q: (rows(q),) * 2, has_aux=True)(p)
        return values, sensitivities * p

    def gradient(solver: Any, adjoint: Any, tolerances: Any, p: Any) -> Any:
        differentiate = jax.jacfwd if adjoint is forward else jax.grad
        return differentiate(lambda q: jnp.sum((solve(PREY, solver, adjoint, tolerances, PREY.y0, q) - 1) ** 2))(p)

    def trajectories(solver: Any, tolerances: Any, starts: Any) -> Any:
        return jax.vmap(lambda y0: solve(PREY, solver, forward, tolerances, y0, jnp.array(PREY.parameters)))(starts)

    def route(f: Callable[..., Any], at: Any) -> Route:
        compiled, argument = jax.jit(f), jnp.asarray(at, dtype=float)
        return lambda *tolerances: partial(
            lambda t: np.asarray(compiled(t, argument)), tuple(map(jnp.array, tolerances))
        )

    solvers = {"Tsit5": diffrax.Tsit5(), "Dopri8": diffrax.Dopri8()}
    if case == "fit":
        compiled = jax.jit(fit)
        return {"Kvaerno5": lambda *tolerances: fit_with(lambda p: jax.device_get(compiled(tolerances, p)))}
    if case == "gradient":
        return {
            f"{name}, {mode}": route(partial(gradient, solver, adjoint), PREY.parameters)
            for name, solver in solvers.items()
            for mode, adjoint in (("forward", forward), ("reverse", reverse))
        }
    return {name: route(partial(trajectories, solver), STARTS) for name, solver in solvers.items()}


def median_microseconds(work: Callable[[], Any]) -> float:
    """As in harness.hpp."""
    times: list[float] = []
    end = time.perf_counter() + 0.5
    while len(times) < 7 or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def race(program: Path, case: str) -> None:
    values, sensitivities = reference(PREY)
    exact = {
        "fit": lambda: np.array(KINETICS.parameters),
        "gradient": lambda: 2 * np.einsum("ti,tij->j", values - 1, sensitivities) / PREY.parameters,
        "trajectories": lambda: np.array(cvodes(PREY, 1e-13, 1e-15).map(len(STARTS))(STARTS.T, PREY.parameters)).T,
    }[case]().ravel()
    size = exact if case == "fit" else np.abs(exact).max()

    def loosest(result_at: Callable[[float, float], Any]) -> tuple[float, float]:
        """By bisection. Robertson's second species is 1e-4 of the others."""
        ladder = [(rtol, rtol * (1e-4 if case == "fit" else 1e-2)) for rtol in TOLERANCES]
        low, high = -1, len(ladder) - 1
        while high - low > 1:
            middle = (low + high) // 2
            is_accurate = np.max(np.abs(np.ravel(result_at(*ladder[middle])) - exact) / size) <= ACCURACY
            low, high = (low, middle) if is_accurate else (middle, high)
        return ladder[high]

    def fastest(timers: list[tuple[Timer, str]]) -> tuple[Timer, str]:
        return min(timers, key=lambda timer: timer[0]()) if len(timers) > 1 else timers[0]

    def peer_timer(name: str, route: Route) -> tuple[Timer, str]:
        rtol, atol = loosest(lambda *tolerances: route(*tolerances)())
        return partial(median_microseconds, route(rtol, atol)), f"{name}, rtol {rtol:.0e}"

    def spool_timer(name: str) -> tuple[Timer, str]:
        rtol, atol = loosest(lambda *tolerances: run_spool(program, name, *tolerances)["result"])
        return lambda: run_spool(program, name, rtol, atol)["microseconds"][0], f"{name}, rtol {rtol:.0e}"

    engines = [
        fastest([peer_timer(*route) for route in cvodes_routes(case).items()]),
        fastest([peer_timer(*route) for route in diffrax_routes(case).items()]),
        fastest([spool_timer(name) for name in (("forward", "reverse") if case == "gradient" else (case,))]),
    ]
    rounds = [[timer() for timer, _ in engines] for _ in range(ROUNDS)]
    times = np.median(rounds, axis=0)
    cells = " | ".join(f"{microseconds / 1000:.3g} ms ({how})" for microseconds, (_, how) in zip(times, engines))
    print(f"| {case} | {cells} | {min(times[:2]) / times[2]:.1f}× |", flush=True)


def main() -> None:
    cases = ["accuracy", "fit", "gradient", "trajectories"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/bench_ode"))
    parser.add_argument("--only", choices=cases)
    args = parser.parse_args()
    program, chosen = args.program.resolve(), [args.only] if args.only else cases
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    jax.config.update("jax_enable_x64", True)
    if "accuracy" in chosen and not check_accuracy(program):
        raise SystemExit("an error is over 100 times the tolerance")
    print("\n| Case | CVODES | Diffrax | spool | Lead |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # CasADi writes its generated C here.
        for case in chosen:
            if case != "accuracy":
                race(program, case)


if __name__ == "__main__":
    main()
