#!/usr/bin/env python3
"""Times bench_solve beside CasADi's solver as generated C, on the same Ipopt and one core. It needs what race.py does."""

import argparse
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import casadi
import numpy as np
from race import from_graph

# As in examples/mpc/quadrotor.hpp.
STAGES, STATES, STAGE_SIZE = 50, 12, 16
HOVER_THRUST, MAX_THRUST, PILLAR, CLEARANCE, GOAL = 9.81 / 4, 4, [1, 0.9], 0.5, [2, 2, 1] + [0] * 9

# CasADi's C is written for Ipopt 3.14. Before that, the C interface had other names for its types.
IPOPT_HEADER = """
#include <IpoptConfig.h>
#include <IpStdCInterface.h>
#if IPOPT_VERSION_MINOR < 14
typedef Index ipindex; typedef Number ipnumber;
#define bool Bool
#define true 1
#define false 0
#endif
"""
# As solve.cpp does, it prints the cost and the milliseconds of the quickest of ten solves.
MAIN = """
#include <stdio.h>
#include <time.h>
static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
}
int main(void) {
  static const double *arguments[4096]; static double *results[4096], work[1 << 22]; static casadi_int integers[1 << 16];
  double origin[12] = {0}, cost = NAN, least = INFINITY;
  model_incref();
  const int memory = model_checkout();
  for (int run = 0; run < 10; ++run) {
    arguments[0] = origin; results[0] = &cost;
    const double start = milliseconds();
    if (model(arguments, results, integers, work, memory)) return 1;
    least = fmin(least, milliseconds() - start);
  }
  printf("%.17g %f", cost, least);
}"""


def uniform_plan(state: float, thrust: float) -> Any:
    return np.where(np.arange(STAGES * STAGE_SIZE + STATES) % STAGE_SIZE < STATES, state, thrust)


def casadi_solver(stage: casadi.Function) -> casadi.Function:
    """A function from the first state to the least cost. It maps one stage's scalar expressions."""
    s = casadi.SX.sym("s", STAGE_SIZE)
    advance = casadi.Function("advance", [s], [stage(s)], {"cse": True}).map(STAGES)
    z, start = casadi.MX.sym("z", STAGES * STAGE_SIZE + STATES), casadi.MX.sym("start", STATES)
    stages = casadi.reshape(z[:-STATES], STAGE_SIZE, STAGES)
    ends = casadi.reshape(z[STATES:], STAGE_SIZE, STAGES)[-STATES:, :]
    misses = ends - casadi.DM(GOAL)
    cost = 0.1 * casadi.sumsqr(misses) + 0.1 * casadi.sumsqr(stages[STATES:, :] - HOVER_THRUST)
    cost += 10 * casadi.sumsqr(misses[:, -1])
    distances = casadi.sum1((ends[:2, :] - casadi.DM(PILLAR)) ** 2).T
    constraints = casadi.vertcat(z[:STATES] - start, casadi.vec(advance(stages) - ends), distances)
    quiet = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
    solver = casadi.nlpsol("solver", "ipopt", {"x": z, "p": start, "f": cost, "g": constraints}, quiet)
    equalities = [0.0] * (STAGES + 1) * STATES
    solution = solver(
        x0=uniform_plan(0, HOVER_THRUST),
        lbx=uniform_plan(-math.inf, 0),
        ubx=uniform_plan(math.inf, MAX_THRUST),
        lbg=equalities + [CLEARANCE**2] * STAGES,
        ubg=equalities + [math.inf] * STAGES,
        p=start,
    )
    return casadi.Function("model", [start], [solution["f"]])


def build_peer(stage: casadi.Function, program: Path) -> float:
    """Gives the milliseconds that it took."""
    start = time.perf_counter()
    source = program.with_suffix(".c")
    generator = casadi.CodeGenerator(source.name)
    generator.add(casadi_solver(stage))
    source.write_text(generator.dump().replace("#include <coin-or/IpStdCInterface.h>", IPOPT_HEADER) + MAIN)
    ipopt = subprocess.check_output(["pkg-config", "--cflags", "--libs", "ipopt"], text=True).split()
    subprocess.run(["gcc", "-O2", "-march=native", source, "-o", program, *ipopt, "-lm"], check=True)
    return (time.perf_counter() - start) * 1e3


def numbers_from(*command: Path | str) -> list[float]:
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/bench_solve"))
    parser.add_argument("--runs", type=int, default=15)
    args = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    with tempfile.TemporaryDirectory() as scratch:
        graph, peer = Path(scratch, "stage.json"), Path(scratch, "peer")
        numbers_from(args.program, str(STAGES), graph)
        their_build = build_peer(from_graph(graph), peer)
        runs = []
        for _ in range(args.runs):
            cost, ours, our_build, _, _ = numbers_from(args.program, str(STAGES))
            their_cost, theirs = numbers_from(peer)
            if not math.isclose(cost, their_cost, rel_tol=1e-8):
                raise SystemExit(f"the cost is {cost}, but the peer's is {their_cost}")
            runs.append((theirs, ours, our_build))

    theirs, ours, our_build = map(min, zip(*runs, strict=True))
    print("| CasADi, ms | Its build, ms | spool, ms | Its build, ms | Lead |\n|--:|--:|--:|--:|--:|")
    print(f"| {theirs:.1f} | {their_build:,.0f} | {ours:.1f} | {our_build:.0f} | {theirs / ours:.2f}× |")

    print("\n| Stages | Iterations | A solve, ms | Its build, ms | Peak, MB |\n|--:|--:|--:|--:|--:|")
    for stages in (10 * STAGES, 100 * STAGES):
        _, solve, build, iterations, peak = numbers_from(args.program, str(stages))
        print(f"| {stages:,} | {iterations:.0f} | {solve:,.0f} | {build:.0f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
