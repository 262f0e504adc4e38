"""Writes the node cases of the onnx package as folders for onnx_conformance. The package has only the code for them."""

import argparse
import shutil
import warnings
from pathlib import Path
from unittest import mock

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


def inverse_transform(x: np.ndarray) -> np.ndarray:
    """The package computes this case in float32, which leaves more noise at its exact zeros than the suite allows."""
    y = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=1)
    return np.stack([y.real, y.imag], axis=-1).astype(x.dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where they go; it is emptied first")
    root = parser.parse_args().folder
    shutil.rmtree(root, ignore_errors=True)
    warnings.simplefilter("ignore")  # Some cases overflow on purpose.
    # NumPy 2 transforms complex64 in single precision, which can miss an exact zero by more than the tolerance.
    inverse = np.fft.ifft
    with mock.patch("numpy.fft.ifft", lambda x, **options: inverse(np.asarray(x, np.complex128), **options)):
        cases = collect_testcases()
    for case in cases:
        for number, (inputs, outputs) in enumerate(case.data_sets):
            folder = root / case.name / f"test_data_set_{number}"
            folder.mkdir(parents=True)
            write_values(folder, "input", inputs)
            is_noisy = case.name == "test_dft_inverse_opset19"
            write_values(folder, "output", [inverse_transform(inputs[0])] if is_noisy else outputs)
        (root / case.name / "model.onnx").write_bytes(case.model.SerializeToString())


if __name__ == "__main__":
    main()
