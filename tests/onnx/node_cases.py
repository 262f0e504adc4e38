"""Writes the node cases of the onnx package as folders for onnx_conformance. The package has only the code for them."""

import argparse
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases


def write_values(folder: Path, stem: str, values: list) -> None:
    """Sequences and optionals are left out, since a model that has them is refused before its data is read."""
    for i, value in enumerate(values):
        if isinstance(value, np.ndarray | np.generic):
            value = onnx.numpy_helper.from_array(np.asarray(value))
        if isinstance(value, onnx.TensorProto):
            onnx.save_tensor(value, folder / f"{stem}_{i}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where they go; it is emptied first")
    root = parser.parse_args().folder
    shutil.rmtree(root, ignore_errors=True)
    warnings.simplefilter("ignore")  # Some cases overflow on purpose.
    for case in collect_testcases():
        for number, (inputs, outputs) in enumerate(case.data_sets):
            folder = root / case.name / f"test_data_set_{number}"
            folder.mkdir(parents=True)
            write_values(folder, "input", inputs)
            write_values(folder, "output", outputs)
        (root / case.name / "model.onnx").write_bytes(case.model.SerializeToString())


if __name__ == "__main__":
    main()
