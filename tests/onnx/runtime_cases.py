"""The graphs that against_runtime.py always checks. With their gradients they hold every operator that exports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]

NO_FORM = """Cholesky Cofactor Eigh Gamma Inverse Lgamma LogDet Polygamma Qr Random Solve SparseSolve Svd
    TriangularSolve""".split()
# These have none either. They need subgraphs, so the operator table's tests check that they are refused.
SOLVERS = ["Odeint", "OdeintBatch", "OdeintGradient"]

# Under the second setting, "one" broadcasts.
SIZES = [{"n": 3, "m": 4, "one": 3, "h": 7, "w": 6, "none": 2}, {"n": 2, "m": 5, "one": 1, "h": 8, "w": 9, "none": 0}]
INF, NAN, LAST = float("inf"), float("nan"), 2**63 - 1


@dataclass
class Case:
    name: str
    graph: Json | Path
    settings: list[Json]
    of: str
    wrt: list[str]
    # Whether each element is held to its own size, and not to the largest.
    relative: bool
    expected: str | None


@dataclass(eq=False)
class Input:
    """Uniform between the bounds, unless it has data."""

    shape: Sequence[int | str]
    dtype: str
    low: float = -2
    high: float = 2
    data: Any = None


@dataclass(eq=False)
class Node:
    op: str
    inputs: Sequence[Any]
    attrs: Json
    outputs: int


def op(name: str, *inputs: Any, outputs: int = 1, **attrs: Any) -> Node:
    """An input is an Input, a Node, or else a constant."""
    return Node(name, inputs, attrs, outputs)


def given(data: Any, dtype: str = "int64") -> Input:
    return Input(np.shape(data), dtype, data=data)


def tensor_of(array: np.ndarray) -> Json:
    return {"dtype": array.dtype.name, "shape": array.shape, "data": array.ravel().tolist()}


def array_of(tensor: Json) -> np.ndarray:
    data = [float(x) if isinstance(x, str) else x for x in tensor["data"]]
    return np.array(data, tensor["dtype"]).reshape(tensor["shape"])


class GraphWriter:
    def __init__(self, results: Sequence[Any], inputs: Sequence[Input] = ()):
        self.graph: Json = {"inputs": [], "constants": [], "nodes": []}
        self.inputs: dict[str, Input] = {}
        self.names: dict[int, list[str]] = {}
        for value in inputs:
            self.add(value)
        self.graph["outputs"] = [name for result in results for name in self.add(result)]

    def add(self, value: Any) -> list[str]:
        if id(value) in self.names:
            return self.names[id(value)]
        inputs = [self.add(x)[0] for x in value.inputs] if isinstance(value, Node) else []
        names = [f"v{len(self.names)}_{j}" for j in range(value.outputs if isinstance(value, Node) else 1)]
        self.names[id(value)] = names
        if isinstance(value, Node):
            self.graph["nodes"].append({"op": value.op, "inputs": inputs, "outputs": names, "attrs": value.attrs})
        elif isinstance(value, Input):
            self.inputs[names[0]] = value
            self.graph["inputs"].append({"name": names[0], "dtype": value.dtype, "shape": list(value.shape)})
        else:
            self.graph["constants"].append({"name": names[0], **tensor_of(np.asarray(value))})
        return names


def subgraph(inputs: Sequence[Input], *results: Any) -> Json:
    return GraphWriter(results, inputs).graph


def draw(value: Input, sizes: dict[str, int], random: np.random.Generator) -> Json:
    shape = [sizes[size] if isinstance(size, str) else size for size in value.shape]
    if value.dtype == "bool" and value.data is None:
        return tensor_of(np.asarray(random.random(shape) < 0.5))
    return tensor_of(
        np.array(random.uniform(value.low, value.high, shape) if value.data is None else value.data, value.dtype)
    )


def case(name: str, results: Sequence[Node], loss: str = "", relative: bool = False, expected: str = "passed") -> Case:
    """With a `loss` type, it is differentiated through the sum of the sines of every result."""
    writer = GraphWriter(results)
    graph = {"format": "spool-graph", "version": 1, **writer.graph}
    wrt = [name for name, value in writer.inputs.items() if value.dtype.startswith("float")]
    if loss:
        total = "zero"
        graph["constants"].append({"name": total, **tensor_of(np.zeros((), loss))})
        for y in graph["outputs"]:
            graph["nodes"] += [
                {"op": "Cast", "inputs": [y], "outputs": [f"{y}_cast"], "attrs": {"to": loss}},
                {"op": "Sin", "inputs": [f"{y}_cast"], "outputs": [f"{y}_sine"]},
                {"op": "ReduceSum", "inputs": [f"{y}_sine"], "outputs": [f"{y}_sum"], "attrs": {"keepdims": False}},
                {"op": "Add", "inputs": [total, f"{y}_sum"], "outputs": [total := f"{y}_total"]},
            ]
        graph["outputs"].append(total)
    random = np.random.default_rng(0)
    settings = [{name: draw(value, sizes, random) for name, value in writer.inputs.items()} for sizes in SIZES]
    return Case(name, graph, settings, graph["outputs"][-1] if loss else "", wrt, relative, expected)


Groups = Iterator[tuple[str, list[Node]]]

ANYWHERE = """Abs Asinh Atan Ceil Cos Cosh Cube Erf Erfc Exp Exp2 Expm1 Floor Gelu GeluSlope Identity Neg Relu Round Sigmoid
    Sign Sin Sinh Softplus Square StopGradient Tanh""".split()
POSITIVE = "Cbrt Log Log10 Log1p Log2 Reciprocal Sqrt".split()
SMALL = "Acos Asin Atanh Tan".split()
BINARY = "AbsorbingMul Add Atan2 ChainDiv ChainMul CopySign CubeGradient Div Fmod Hypot Max Min Mul Pow Remainder Sub".split()
COMPARISONS = "Equal Greater GreaterOrEqual Less LessOrEqual".split()
REDUCTIONS = "ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL2 ReduceLogSumExp".split()
TIES = ["all", "split", "first"]


def tied(x: Input) -> Node:
    """Whole numbers, so that many are equal, which still have a gradient."""
    return op("Add", op("Round", x), op("Sub", x, op("StopGradient", x)))


def pointwise(t: str) -> Groups:
    x, small, positive = Input(["n", 3], t), Input(["n", 3], t, -0.9, 0.9), Input(["one", 1], t, 0.5, 2)
    yield "unary", [op(name, x) for name in ANYWHERE] + [op("Gelu", x, approximate="tanh")]
    yield "positive", [op(name, positive) for name in POSITIVE] + [op("Acosh", Input([5], t, 1.1, 4))]
    yield "small", [op(name, small) for name in SMALL]
    yield "binary", [op(name, x, positive) for name in BINARY + COMPARISONS if name != "Pow"] + [op("Pow", positive, x)]
    yield "clip", [op("Clip", tied(x), min=-1, max=1), op("Clip", x, max=0.5), op("Clip", x, Input([], t), positive)]
    yield "unpicked branch", [op("Where", op("Greater", x, np.zeros((), t)), op("Log", x), positive)]
    for ties in TIES:
        others = [tied(Input(shape, t)) for shape in (["one", 3], [3])]
        yield (
            f"ties {ties}",
            [op(name, tied(x), *others, ties=ties) for name in ("Max", "Min")]
            + [op(name, tied(x), ties=ties, axes=[0]) for name in ("ReduceMax", "ReduceMin")],
        )


def reductions(t: str) -> Groups:
    x, empty = Input(["n", 2, "m"], t, -1.2, 1.2), Input(["none", 2], t)
    yield "reduce all", [op(name, x) for name in REDUCTIONS] + [op(name, Input([], t)) for name in REDUCTIONS]
    yield "reduce some", [op(name, x, axes=axes, keepdims=False) for name in REDUCTIONS for axes in ([-1, 0], [1])]
    yield "reduce none", [op(name, x, axes=[], noop_with_empty_axes=True) for name in REDUCTIONS]
    yield "reduce by input", [op(name, x, given([-2], "int32"), keepdims=False) for name in REDUCTIONS]
    yield "reduce empty", [op(name, empty, axes=[0]) for name in ("ReduceSum", "ReduceProd", "ReduceL2")]
    yield (
        "running",
        [op("CumSum", x), op("CumSum", x, axis=0, exclusive=True, reverse=True)]
        + [op("Recurrence", x, op("Cos", x), axis=axis, initial=axis, reverse=axis == 0) for axis in (0, 2)],
    )
    yield "top", [op("TopK", tied(x), [2], outputs=2), op("TopK", x, given([1]), outputs=2, axis=0, largest=False)]
    vector, matrix = Input(["m"], t), Input(["m", 3], t)
    yield (
        "products",
        [op("MatMul", a, b) for a, b in ((x, matrix), (x, vector), (vector, matrix), (vector, vector))]
        + [
            op("Einsum", x, matrix, equation="...j,jk->k..."),
            op("Einsum", Input(["n", "n"], t), equation="ii"),
            op("Einsum", Input(["n", 1], t), matrix, equation="ij,jk->ik"),
        ],
    )


def movement(t: str) -> Groups:
    x = Input(["n", 1, "m"], t)
    yield (
        "views",
        [
            op("Reshape", x, [-1]),
            op("Reshape", Input(["none", 2], t), op("Concat", [2], op("Shape", Input(["none"], "bool")), axis=0)),
            op("Flatten", x, axis=-1),
            op("Squeeze", x, axes=[-2]),
            op("Squeeze", Input([1, 2, 1], t)),
            op("Unsqueeze", x, given([0, -1])),
            op("Transpose", x),
            op("Transpose", x, perm=[2, 0, 1]),
            op("Range", 1, op("Shape", x, start=-1), 2),
        ],
    )
    yield (
        "expand",
        [op("Expand", x, shape) for shape in ([2, -1, 3, -1], given([-1, 2, 1]), [0, 1])]
        + [
            op("Expand", Input(["one"], t), op("Shape", x, end=1)),
            op("Tile", x, [2, 3, 1]),
        ],
    )
    bounds = [(1, -1, 1), (3, 1, 1), (0, LAST, 2), (-1, -LAST, -1), (-9, -LAST, -1), (9, LAST, -2)]
    yield (
        "slice",
        [op("Slice", x, starts=[a], ends=[b], axes=[-1], steps=[step]) for a, b, step in bounds]
        + [
            op("Slice", x, given([1, 0], "int32"), given([9, 1], "int32")),
            op("Slice", x, given([-1]), given([0]), given([2]), given([-2])),
        ],
    )
    yield (
        "join",
        [
            op("Concat", x, Input(["n", "none", "m"], t), x, axis=-2),
            op("Split", x, axis=2, outputs=2),
            op("Split", Input([5, "n"], t), [1, 4], outputs=2),
            op("Trilu", Input(["n", "m"], t), 1),
            op("Trilu", Input(["n", "m"], t), given([0]), upper=False),
        ],
    )
    yield (
        "pad",
        [op("Pad", x, [1, 0, -1, 0, 2, 6], mode=mode) for mode in ("constant", "edge", "reflect", "wrap")]
        + [op("Pad", x, [1, 2], Input([], t), [-1])],
    )
    indices = given([[[0, -1, 0]], [[1, 1, 2]]], "int32")
    yield (
        "index",
        [op("Gather", x, indices, axis=2), op("Gather", x, -1), op("GatherElements", x, indices, axis=-1)]
        + [op("ScatterElements", x, indices, Input([2, 1, 3], t), axis=2, reduction=kind) for kind in ("none", "add")],
    )


WINDOWS: list[Json] = [
    {},
    {"strides": [2, 3], "pads": [1, 0, 2, 1]},
    {"dilations": [2, 3], "pads": [1, 1, 0, 0]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
    {"auto_pad": "SAME_LOWER", "strides": [1, 3], "dilations": [2, 1]},
]


def network(t: str) -> Groups:
    for image in (Input(["n", 4, "h", "w"], t, -1, 1), Input([2, 4, 8, 7], t, -1, 1)):
        weights, bias = Input([6, 2, 3, 2], t, -0.5, 0.5), Input([6], t)
        pools = [{"kernel_shape": [3, 2], **window} for window in [*WINDOWS, {"strides": [2, 2], "ceil_mode": True}]]
        yield f"conv {image.shape}", [op("Conv", image, weights, bias, group=2, **window) for window in WINDOWS]
        yield f"max pool {image.shape}", [op("MaxPool", tied(image), **pool) for pool in pools]
        yield (
            f"average pool {image.shape}",
            [op("AveragePool", image, count_include_pad=counts, **pool) for pool in pools for counts in (False, True)],
        )
    overhanging = {"kernel_shape": [4, 6], "strides": [3, 3], "ceil_mode": True}
    yield (
        "overhanging pools",
        [
            op(name, image, **overhanging)
            for name, image in product(("MaxPool", "AveragePool"), (Input([1, 2, "n", "m"], t), Input([1, 2, 2, 7], t)))
        ],
    )
    line, volume = Input(["n", 2, "h"], t), Input([1, 2, 3, "m", 3], t)
    yield (
        "other ranks",
        [
            op("Conv", line, Input([4, 1, 2], t), group=0, pads=[3, 0]),
            op("Conv", volume, Input([1, 2, 2, 2, 2], t, -0.5, 0.5)),
            op(
                "ConvTranspose",
                line,
                Input([2, 2, 3], t),
                Input([4], t),
                group=2,
                strides=[2],
                pads=[1, 0],
                output_padding=[1],
            ),
            op("MaxPool", volume, kernel_shape=[2, 2, 2]),
            op("MaxPool", op("Pad", line, [0, 0, 1, 0, 0, 1]), kernel_shape=[2]),
            op("AveragePool", line, kernel_shape=[2], dilations=[3], pads=[2, 2]),
        ],
    )
    nothing = Input(["none", 2, 4], t)
    pools = [op(name, nothing, kernel_shape=[2]) for name in ("MaxPool", "AveragePool")]
    yield "empty batch", [*pools, op("Conv", nothing, Input([1, 2, 2], t)), op("LogSoftmax", nothing, axis=0)]
    x, labels = Input(["n", 3, "m"], t), Input(["n", "m"], "int32", 0, 3)
    yield (
        "softmax",
        [op(name, x, axis=axis) for name in ("Softmax", "LogSoftmax") for axis in (1, -1)]
        + [
            op("SoftmaxCrossEntropyLoss", x, labels),
            op("SoftmaxCrossEntropyLoss", x, labels, Input([3], t, 1, 2), ignore_index=1, reduction="none"),
            op("CrossEntropy", x, Input(["n", 3], "int64", 0, 4)),
        ],
    )
    channels = [Input([3], t, 0.5, 2) for _ in range(4)]
    yield (
        "normalise",
        [
            op("LayerNormalization", x, Input([3, "m"], t), Input([3, "m"], t), axis=1, epsilon=0.1),
            op("LayerNormalization", x, Input([1], t)),
            op("Standardize", x),
            op("Dropout", x, ratio=0.25),
            op("BatchNormalization", x, *channels),
            op("BatchNormalization", x, *channels, training_mode=True, outputs=3),
        ],
    )


def transforms(t: str) -> Groups:
    # ONNX Runtime has only the digits of a float32 at lengths that are not powers of two.
    signals = [Input([4, 2], t), Input(["n", "h" if t == "float32" else 8, 2], t)]
    yield "fft", [op("Fft", x, inverse=inverse) for x in signals for inverse in (False, True)]


def control(t: str) -> Groups:
    x, rows = Input(["m"], t), Input(["n", "m"], t)
    a, b, c = (Input(["m"], t) for _ in range(3))
    following = op("Tanh", op("Add", op("Mul", a, c), b))
    step = {"body": subgraph([a, b, c], following, following, a), "num_scan_inputs": 1, "num_captures": 1}
    yield "scan", [op("Scan", x, rows, op("Cos", x), outputs=3, reverse=reverse, **step) for reverse in (False, True)]
    yield "scan without steps", [op("Scan", x, Input([0, "m"], t), x, outputs=3, **step)]
    go, count = Input([], "bool"), Input([], "int64")
    counted = op("Add", count, np.ones((), "int64"))
    again = subgraph([go, count, a, c], op("Less", counted, np.array(3)), counted, op("Mul", op("Sin", a), c), a)
    loop = {"body": again, "num_captures": 1, "outputs": 4}
    yield (
        "while",
        [
            op("While", given(True, "bool"), given(0), x, x, max_steps=5, message="too many steps", **loop),
            op("While", given(True, "bool"), given(0), x, x, max_steps=2, **loop),
            op("While", given(False, "bool"), given(0), x, x, max_steps=2, **loop),
            op("Check", x, given(True, "bool"), message="unreachable"),
        ],
    )
    diagonal = {"multiply": subgraph([a, c], op("Mul", a, c)), "solve": subgraph([a, c], op("Div", a, c))}
    yield "linear solve", [op("LinearSolve", x, Input(["m"], t, 1, 2), **diagonal)]
    branches = {"then_branch": subgraph([a], op("Sin", a), a), "else_branch": subgraph([a], a, op("Square", a))}
    yield "if", [op("If", given(choice, "bool"), x, outputs=2, **branches) for choice in (True, [False])]
    positive = op("Greater", op("ReduceSum", b), np.zeros((), t))
    yield (
        "nested",
        [op("Scan", x, length=3, body=subgraph([b], op("Neg", op("If", positive, b, outputs=2, **branches))))],
    )
    yield (
        "steering",
        [
            op("Checkpoint", x, body=subgraph([a], op("Exp", op("Sin", a)))),
            op("IfTraining", x, training=subgraph([a], op("Sin", a)), evaluation=subgraph([a], op("Cos", a))),
            op("ExampleKey", given([1, 2])),
            op("CustomGradient", op("Round", x), x, rule=subgraph([a, b, c], op("Mul", c, op("Cos", a)))),
        ],
    )


def special_values(t: str) -> Groups:
    large = float(np.finfo(t).max) / 4
    sizes = [0, 1e-20, 1e-6, 0.3, 0.999, 1, 1.001, 2.5, 6, 6.5, 9, 25, 89, 1e10, large, INF]
    x = given([*sizes, *(-size for size in sizes), NAN], t)
    # These are ONNX Runtime's own in float32, and their error is small only beside 1.
    rough = {"Gelu", "GeluSlope", "Sigmoid"} if t == "float32" else set()
    for name in sorted(set(ANYWHERE + POSITIVE + SMALL + ["Acosh"]) - rough):
        yield name, [op(name, x)]
    few = [0, 0.5, 2, 3, 5, -3, -7.5, large, INF, -INF, NAN]
    for name in BINARY + COMPARISONS:
        yield name, [op(name, given([[value] for value in few], t), given(few, t))]
    # ONNX Runtime's rewrites mistake these.
    tiny, nearly_one = np.array(1e-300, t), np.array(1 + 1e-9, t)
    pairs = [("Add", tiny), ("Sub", tiny), ("Mul", nearly_one), ("Div", nearly_one)]
    yield "nearly neutral", [op("Neg", op(name, op("Neg", x), constant)) for name, constant in pairs]
    yield "Relu and Clip", [op("Clip", op("Relu", x), min=-1, max=2)]
    yield "Cast", [op("Cast", x, to=to) for to in ("int32", "int64", "bool", "float32", "float64")]
    yield "Clip", [op("Clip", x, min=-1, max=1), op("Clip", x, min=1, max=-1), op("Clip", x, given(NAN, t))]
    rows = given([[1, NAN, INF, NAN], [-INF] * 4, [0] * 4, [2, INF, 2, -1], [large, 1, large, 3]], t)
    yield "reductions", [op(name, rows, axes=[axis]) for name in REDUCTIONS[3:] for axis in (0, 1)]
    yield "empty", [op(name, Input(["none", 2], t), axes=[0]) for name in ("ReduceMean", "ReduceLogSumExp")]
    yield "long sum", [op("ReduceSum", op("Expand", given(0.1, t), [4_000_000 if t == "float32" else 20_000]))]
    yield (
        "order",
        [op(name, rows, select_last_index=last) for name, last in product(("ArgMax", "ArgMin"), (0, 1))]
        + [op("ArgSort", rows, axis=axis, descending=down) for axis, down in product((0, 1), (False, True))],
    )
    yield "MaxPool", [op("MaxPool", op("Unsqueeze", rows, axes=[0]), kernel_shape=[2])]


def integers(t: str) -> Groups:
    top = int(np.iinfo(t).max)
    x, y = given([[top, top - 1, 3], [-top, -7, 0]], t), given([2, -3, 39], t)
    yield "unary", [op(name, x) for name in "Abs Cube Neg Relu Sign Square CumSum ArgMax ArgMin ArgSort".split()]
    yield "binary", [op(name, x, y) for name in "Add Sub Mul Div Pow Max Min MatMul CubeGradient".split() + COMPARISONS]
    yield "reductions", [op(name, x, axes=[1]) for name in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")]
    yield "long sum", [op("ReduceSum", op("Expand", given(top - 2, t), [5_000_001]))]
    yield (
        "products",
        [op("ReduceProd", x), op("ReduceProd", x, axes=[-1], keepdims=False), op("ReduceProd", x, given([0]))]
        + [op("ReduceProd", x, given([1]), keepdims=False), op("ReduceProd", Input(["none", 2], t), axes=[0])],
    )
    yield (
        "others",
        [op("ReduceProd", y), op("Clip", x, min=-1, max=5), op("ExpandGradient", x, y), op("Cast", x, to="int32")],
    )


def unary_cases(name: str) -> list[Case]:
    """For an operator of one input that no case above holds, on numbers that suit most functions."""
    return [case(f"{name}/{t}", [op(name, Input(["n", 3], t, 0.1, 0.9))], loss=t) for t in ("float32", "float64")]


def narrow_weights(t: str) -> Groups:
    a, rows = Input(["n", 6], t), given([[4, 0], [-1, 2]])
    half = np.linspace(-1, 1, 30).reshape(6, 5).astype("float16")
    if t == "float32":
        yield "float16", [op("NarrowMatMul", a, half), op("Mul", op("NarrowGather", half, rows), Input([5], t))]
    for narrow, (name, shape, size) in product(["int8", "uint8"], [("columns", (1, 5), 0), ("blocks", (2, 5), 4)]):
        weights = (np.arange(30) * 37 % 120).reshape(6, 5).astype(narrow)
        count = np.arange(np.prod(shape)).reshape(shape)
        scaling = [(0.01 + count / 500).astype(t), (50 + count).astype(narrow)]
        widened = [
            op("Dequantize", weights, *scaling, block_size=size),
            op("NarrowGather", weights, rows, *scaling, block_size=size),
        ]
        products = [op("Mul", values, Input([5], t)) for values in widened]
        yield f"{narrow} by {name}", [*products, op("NarrowMatMul", a, weights, *scaling, block_size=size)]


def own_cases() -> list[Case]:
    cases = []
    for t in ("float32", "float64"):
        for groups in (pointwise, reductions, movement, network, transforms, control, narrow_weights):
            cases += [case(f"{name}/{t}", results, loss=t) for name, results in groups(t)]
        cases += [case(f"special {name}/{t}", results, relative=True) for name, results in special_values(t)]
        levels = given([-300, -128.5, -0.5, 0.5, 1.5, 2.4, 126.5, 254.5, 300], t)
        cases.append(case(f"Quantize/{t}", [op("Quantize", levels, np.array(3, to)) for to in ("int8", "uint8")]))
    for t in ("int32", "int64"):
        cases += [case(f"{name}/{t}", results) for name, results in integers(t)]
    a, b = Input(["n", 4], "bool"), Input([4], "bool")
    logic = [op(name, a, b) for name in ("And", "Or", "Xor", "Equal")]
    cases.append(case("logic", [*logic, op("Where", a, b, op("Not", a)), op("ReduceMin", a, axes=[0])]))
    cases.append(case("Det/float32", [op("Det", Input(["n", 3, 3], "float32"))]))
    cases.append(case("Det/float64", [op("Det", Input([3, 3], "float64"))], expected="without a Runtime kernel"))
    square = Input([2, 2], "float32")
    # The gradients of these go through Eigh, which has no form.
    blocks, values = op("StopGradient", square), op("StopGradient", Input([2], "float32"))
    on_blocks = [
        op("EigenBlocks", blocks, values, blocks, outputs=2),
        op("BlockSylvester", blocks, square),
        op("BlockEigenvalues", blocks, outputs=2),
        op("BlockEigenvaluesGradient", blocks, blocks, values),
    ]
    cases.append(case("eigenvalue blocks", on_blocks))
    own_inputs: dict[str, list[Any]] = {
        "Random": [given([1, 2]), [3]],
        "SparseSolve": [Input([2], "float32"), [0, 1], [0, 1], square],
    }
    for name in NO_FORM:
        inputs = own_inputs.get(name, [square] * (2 if "Solve" in name or "Poly" in name else 1))
        outputs = {"Eigh": 2, "Qr": 2, "Svd": 3}.get(name, 1)
        cases.append(case(name, [op(name, *inputs, outputs=outputs)], expected="refused"))
    return cases
