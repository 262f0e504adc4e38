"""usage: decay.py libspool.so decay.json

spool from Python, with only the standard library: trains level = start * exp(-rate * time) until the loss is small,
and then runs its derivative. Python's arrays go in and out with no copy.
"""

import math
import sys
from array import array
from contextlib import ExitStack
from ctypes import CDLL, CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_double, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

START, RATE = 2.5, 0.7

# From <spool/spool.h>.
OK, CANCELLED = 0, 6
FLOAT64 = 2
TRAINING_DATA = 1


class Epoch(Structure):
    _fields_ = [("epoch", c_int64), ("step", c_int64), ("loss", c_double), ("validation_loss", c_double)]


EpochCallback = CFUNCTYPE(c_int32, c_void_p, POINTER(Epoch))
Handle = c_void_p
Handles = POINTER(Handle)

ARGUMENTS: dict[str, list[Any]] = {
    "tensor_wrap": [c_int32, POINTER(c_int64), c_int32, c_void_p, c_int64, Handles],
    "graph_from_json": [c_char_p, c_int64, c_char_p, c_int64, Handles],
    "graph_differentiate": [Handle, c_char_p, POINTER(c_char_p), c_int64, Handles],
    "compile_for": [Handle, Handles, c_int64, Handles],
    "workspace_create": [Handle, Handles],
    "run": [Handle, Handles, c_int64, Handles, c_int64],
    "options_create": [Handles],
    "options_set_int": [Handle, c_char_p, c_int64],
    "options_set_double": [Handle, c_char_p, c_double],
    "options_set_string": [Handle, c_char_p, c_char_p],
    "trainer_create": [Handle, Handle, Handles],
    "trainer_set_data": [Handle, c_int32, c_char_p, Handle],
    "trainer_train": [Handle, c_void_p, EpochCallback, c_void_p],
}


class SpoolError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Spool(ExitStack):
    """The library, for a `with` block, at whose end it frees the handles that it made."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._library = CDLL(path)
        self._library.spool_last_error.restype = c_char_p

    def call(self, name: str, *arguments: object) -> None:
        function = CFUNCTYPE(c_int32, *ARGUMENTS[name])((f"spool_{name}", self._library))
        if (status := function(*arguments)) != OK:
            raise SpoolError(status, self._library.spool_last_error().decode(errors="replace"))

    def make(self, kind: str, name: str, *arguments: object) -> Handle:
        handle = Handle()
        self.call(name, *arguments, byref(handle))
        self.callback(CFUNCTYPE(None, Handle)((f"spool_{kind}_free", self._library)), handle)
        return handle

    def wrap(self, values: "array[float]") -> Handle:
        view = self.enter_context(memoryview(values))  # It keeps the array alive, and stops it from moving.
        address, count = values.buffer_info()
        return self.make("tensor", "tensor_wrap", FLOAT64, c_int64(count), 1, address, view.nbytes)


def train(spool: Spool, model: Handle) -> None:
    times = array("d", (i / 16 for i in range(64)))
    levels = array("d", (START * math.exp(-RATE * time) for time in times))

    options = spool.make("options", "options_create")
    spool.call("options_set_string", options, b"standard_loss", b"mse")
    spool.call("options_set_double", options, b"rate", 0.05)
    spool.call("options_set_int", options, b"epochs", 10_000)
    trainer = spool.make("trainer", "trainer_create", model, options)
    spool.call("trainer_set_data", trainer, TRAINING_DATA, b"time", spool.wrap(times))
    spool.call("trainer_set_data", trainer, TRAINING_DATA, b"target", spool.wrap(levels))

    losses: list[float] = []

    def is_good_enough(_context: object, epoch: Any) -> bool:
        losses.append(epoch.contents.loss)
        return losses[-1] < 1e-12

    try:
        spool.call("trainer_train", trainer, None, EpochCallback(is_good_enough), None)
        sys.exit("the loss never became small")
    except SpoolError as error:
        if error.status != CANCELLED:
            raise
    print(f"stopped after {len(losses)} epochs, at a loss of {losses[-1]:.1e}")


def slopes_at(spool: Spool, model: Handle, times: "array[float]") -> "array[float]":
    levels, slopes = array("d", [0] * len(times)), array("d", [0] * len(times))
    inputs = (Handle * 1)(spool.wrap(times))
    outputs = (Handle * 2)(spool.wrap(levels), spool.wrap(slopes))

    derivative = spool.make("graph", "graph_differentiate", model, b"level", c_char_p(b"time"), 1)
    plan = spool.make("plan", "compile_for", derivative, inputs, len(inputs))
    workspace = spool.make("workspace", "workspace_create", plan)
    spool.call("run", workspace, inputs, len(inputs), outputs, len(outputs))
    return slopes


def main(library: str, graph_file: str) -> None:
    text = Path(graph_file).read_bytes()
    times = array("d", [0, 1, 2, 5])
    with Spool(library) as spool:
        model = spool.make("graph", "graph_from_json", text, len(text), None, 0)
        train(spool, model)
        slopes = slopes_at(spool, model, times)

    for time, slope in zip(times, slopes):
        expected = -RATE * START * math.exp(-RATE * time)
        print(f"time {time:g}  slope {slope:.4f}")
        if not math.isclose(slope, expected, abs_tol=1e-4):
            sys.exit(f"the slope should be {expected:.4f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
