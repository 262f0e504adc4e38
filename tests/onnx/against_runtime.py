"""Checks exported graphs with onnx.checker, and their values in ONNX Runtime and after import against spool's own.

Each case is exported as it is, as its gradient, and as the gradient of that. A FILE holds further cases as JSON Lines,
or is an ONNX model whose case lies beside it as .json.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from runtime_cases import NO_FORM, SOLVERS, Case, Json, array_of, own_cases, unary_cases

TOLERANCE = {"float32": 1e-4, "float64": 1e-11}


class Failure(Exception):
    pass


def spool(program: str, *arguments: str | Path) -> str:
    done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60)
    if done.returncode != 0:
        raise Failure(f"spool {arguments[0]}: exit {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def compare(name: str, got: np.ndarray, want: np.ndarray, relative: bool) -> None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise Failure(f"{name} is {got.dtype}{list(got.shape)}, but spool has {want.dtype}{list(want.shape)}")
    if tolerance := TOLERANCE.get(want.dtype.name):
        floor = (
            100 * np.finfo(want.dtype).tiny if relative else np.abs(want[np.isfinite(want)]).max(initial=1) * tolerance
        )
        same = np.isclose(got, want, rtol=tolerance, atol=floor, equal_nan=True)
    else:
        same = got == want
    if not same.all():
        at = np.flatnonzero(~same)[0]
        raise Failure(f"{name}[{at}] is {got.flat[at]}, but spool has {want.flat[at]}")


def declared(value: onnx.ValueInfoProto) -> tuple[str, list[int | str]]:
    return value.name, [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim]


def check_graph(program: str, case: Case, graph: Path) -> str:
    """Says what became of the graph, unless it fails."""
    path = graph.with_suffix(".onnx")
    try:
        spool(program, "export", graph, "-o", path)
    except Failure as failure:
        if "exit 1" in str(failure) and "it has no ONNX form" in str(failure):
            return "refused"
        raise
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    source = json.loads(graph.read_text())
    if [declared(value) for value in model.graph.input] != [(x["name"], x["shape"]) for x in source["inputs"]]:
        raise Failure("the inputs differ in their names or sizes")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except NoKernel:
        return "without a Runtime kernel"
    inputs = graph.with_name("inputs.json")
    for setting in case.settings:
        inputs.write_text(json.dumps(setting))
        wanted = json.loads(spool(program, "run", graph, "--inputs", inputs, "--threads", "1"))
        results = session.run(list(wanted), {name: array_of(tensor) for name, tensor in setting.items()})
        for (name, want), got in zip(wanted.items(), results, strict=True):
            compare(name, got, array_of(want), case.relative)
        for name, got in json.loads(spool(program, "run", path, "--inputs", inputs, "--threads", "1")).items():
            compare(f"{name}, imported again,", array_of(got), array_of(wanted[name]), case.relative)
    return "passed"


def operators_in(graph: Json) -> set[str]:
    subgraphs = [
        value for node in graph["nodes"] for value in node.get("attrs", {}).values() if isinstance(value, dict)
    ]
    return {node["op"] for node in graph["nodes"]}.union(*map(operators_in, subgraphs))


def check_case(program: str, case: Case) -> tuple[list[str], set[str]]:
    """Gives what became of each order of derivative, and the operators of those that passed."""
    outcomes: list[str] = []
    operators: set[str] = set()
    with tempfile.TemporaryDirectory() as folder:
        graphs = [Path(folder, f"order{order}.json") for order in range(3 if case.of else 1)]
        for order, graph in enumerate(graphs):
            try:
                if order > 0:
                    of = case.of if order == 1 else json.loads(graphs[1].read_text())["outputs"][1]
                    wrt = ["--wrt", ",".join(case.wrt)] if case.wrt else []
                    spool(program, "grad", graphs[order - 1], "--of", of, *wrt, "-o", graph)
                elif isinstance(case.graph, Path):
                    spool(program, "import", case.graph, "-o", graph)
                else:
                    graph.write_text(json.dumps(case.graph))
                outcome = check_graph(program, case, graph)
                if case.expected not in (None, outcome):
                    raise Failure(f"{outcome}, but should be {case.expected}")
            except Exception as error:  # ONNX Runtime's errors have no other base.
                print(f"FAILED {case.name}, order {order}: {str(error)[:500]}")
                outcome = "failed"
            if outcome == "passed":
                operators |= operators_in(json.loads(graph.read_text()))
            outcomes.append(outcome)
    return outcomes, operators


def read_cases(path: Path) -> list[Case]:
    if path.suffix == ".onnx":
        records = [{**json.loads(path.with_suffix(".json").read_text()), "graph": path}]
    else:
        records = [json.loads(line) for line in path.read_text().splitlines()]
    return [
        Case(r["name"], r["graph"], [r["inputs"]], r.get("of", ""), r.get("wrt", []), r.get("relative", False), None)
        for r in records
        if "error" not in r
    ]


def uncovered(operators: list[Json], results: list[tuple[list[str], set[str]]]) -> list[Json]:
    """The operators that export, but are in no graph that passed."""
    covered = set(NO_FORM + SOLVERS).union(*(held for _, held in results))
    return [op for op in operators if op["name"] not in covered]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spool", help="the spool program")
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    cases = own_cases() + [case for path in args.files for case in read_cases(path)]
    cases = [case for case in cases if args.only in case.name]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda case: check_case(args.spool, case), cases))
    operators = [] if args.only else json.loads(spool(args.spool, "ops"))
    further = [c for op in uncovered(operators, results) if op["signature"] == "x" for c in unary_cases(op["name"])]
    results += [check_case(args.spool, case) for case in further]
    cases += further
    counts = Counter(outcome for outcomes, _ in results for outcome in outcomes)
    summary = ", ".join(
        f"{counts[kind]} {kind}" for kind in ("passed", "refused", "without a Runtime kernel", "failed")
    )
    print(f"{counts.total()} graphs from {len(cases)} cases: {summary}")

    missed = [op["name"] for op in uncovered(operators, results)]
    if missed:
        print("FAILED: no graph that passed holds", ", ".join(missed))
    return 1 if counts["failed"] or missed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
