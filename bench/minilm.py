"""Checks and times all-MiniLM-L6-v2: the forward pass beside ONNX Runtime, and a training step beside PyTorch."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download

PROGRAM = Path(__file__).resolve().parent.parent / "build/bin/bench_encoder"
CORES = sorted(os.sched_getaffinity(0))
TOLERANCE = 1e-4
RATE = 2e-5
TURN_SECONDS = 0.15
# Long enough for the last engine's threads to stop spinning.
PAUSE_SECONDS = 0.06

Arrays = dict[str, np.ndarray]
# Makes a number of calls. Gives their times and the last result.
Engine = Callable[[int], tuple[list[float], np.ndarray]]


def make_inputs(batch: int, length: int) -> Arrays:
    random = np.random.default_rng(0)
    mask = np.arange(length) < random.integers((length + 1) // 2, max(length, 2), (batch, 1))
    return {
        "input_ids": random.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": random.integers(0, 2, mask.shape) * mask,
    }


@contextmanager
def spool_engine(task: str, model: str, data: Arrays, threads: int) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory() as folder:
        inputs, result = f"{folder}/inputs.npz", f"{folder}/result.npy"
        np.savez(inputs, **data)
        command = [str(PROGRAM), task, model, inputs, result, str(threads)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def run(calls: int) -> tuple[list[float], np.ndarray]:
                assert process.stdin and process.stdout
                print(calls, file=process.stdin, flush=True)
                times = [float(word) for word in process.stdout.readline().split()]
                if len(times) != calls:
                    sys.exit(f"{PROGRAM.name} failed")
                return times, np.load(result)

            yield run


def timed(call: Callable[[], np.ndarray]) -> Engine:
    def run(calls: int) -> tuple[list[float], np.ndarray]:
        times = []
        for _ in range(calls):
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
        return times, result

    return run


def runtime_engine(model: str, inputs: Arrays, threads: int) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return timed(lambda: session.run(None, inputs)[0])


def torch_engine(weights: str, inputs: Arrays, target: np.ndarray, threads: int, attention: str) -> Engine:
    torch.set_num_threads(threads)
    model = transformers.BertModel.from_pretrained(weights, add_pooling_layer=False, attn_implementation=attention)
    model.eval()  # No dropout.
    model.embeddings.word_embeddings.padding_idx = None  # ONNX's Gather trains that row like any other.
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, fused=True)
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}

    def step() -> np.ndarray:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(**tensors).last_hidden_state, torch.from_numpy(target))
        loss.backward()
        optimizer.step()
        return loss.detach().numpy()

    return timed(step)


def race(engines: list[Engine], warm_up: int, rounds: int) -> list[str]:
    """The cells of a row. The first engine is spool, and the fastest of the others is its peer."""
    firsts = [engine(warm_up) for engine in engines]
    difference = np.max([np.abs(result - firsts[0][1]).max() for _, result in firsts[1:]])
    if not difference <= TOLERANCE:
        sys.exit(f"the results differ by {difference:.2g}")
    calls = max(1, round(TURN_SECONDS / firsts[0][0][-1]))
    samples: list[list[float]] = [[] for _ in engines]
    for _ in range(rounds):
        for engine, times in zip(engines, samples):
            time.sleep(PAUSE_SECONDS)
            times += engine(calls)[0]
    ours, *others = (1000 * statistics.median(times) for times in samples)
    return [f"{ours:,.1f} ms", f"{min(others):,.1f} ms", f"{min(others) / ours:.2f}×", f"{difference:.0e}"]


def forward_row(options: argparse.Namespace, inputs: Arrays, threads: int) -> list[str]:
    with spool_engine("forward", options.model, inputs, threads) as spool:
        return race([spool, runtime_engine(options.model, inputs, threads)], 2, options.rounds)


def training_row(options: argparse.Namespace, inputs: Arrays, threads: int) -> list[str]:
    width = transformers.BertConfig.from_pretrained(options.weights).hidden_size
    target = np.random.default_rng(1).standard_normal((*inputs["input_ids"].shape, width), np.float32)
    peers = [torch_engine(options.weights, inputs, target, threads, attention) for attention in ("sdpa", "eager")]
    with spool_engine("train", options.model, inputs | {"target": target, "rate": np.array(RATE)}, threads) as spool:
        # The third loss has been through two updates.
        return race([spool, *peers], 3, options.rounds)


def size(text: str) -> tuple[int, int]:
    batch, length = text.split("x")
    return int(batch), int(length)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="model.onnx (default: that of Xenova/all-MiniLM-L6-v2, from the hub)")
    parser.add_argument("--weights", default="sentence-transformers/all-MiniLM-L6-v2", help="for PyTorch")
    for task, sizes in (("forward", "1x16 1x128 8x64 32x128"), ("train", "1x16 8x64 16x128")):
        default = [size(text) for text in sizes.split()]
        parser.add_argument(f"--{task}", type=size, nargs="*", default=default, help=f"sizes (default: {sizes})")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7, help="how many turns each engine gets (default: 7)")
    options = parser.parse_args()
    options.model = options.model or hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    for title, peer, row, shapes in (
        ("Forward", f"ONNX Runtime {onnxruntime.__version__}", forward_row, options.forward),
        ("Training step", f"PyTorch {torch.__version__}", training_row, options.train),
    ):
        if shapes:
            print(f"\n| {title} | Threads | spool | {peer} | Lead | Difference |\n|---|--:|--:|--:|--:|--:|")
        for threads in options.threads:
            os.sched_setaffinity(0, CORES[:threads])
            for batch, length in shapes:
                cells = [f"{batch} × {length}", str(threads), *row(options, make_inputs(batch, length), threads)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
