"""Checks and times one token of distilgpt2 with a KV cache, beside ONNX Runtime in float32.

It needs onnxruntime, onnxscript, torch and transformers, and fetches the model from Hugging Face. Both engines run the
same exported graph, whose weights `spool quantize` then narrows.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import racing
import torch
import transformers

MODEL = "distilbert/distilgpt2"
CACHED_TOKENS = 128
# For the logits. A narrow type's is what its rounding explains.
TOLERANCES = {"float32": 1e-5, "bfloat16": 2e-2, "int8": 5e-2}


class Step(torch.nn.Module):
    """Maps a token and each layer's keys and values to logits, and to those keys and values with the token's added."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained(MODEL)

    def forward(self, token: Any, past: list[Any]) -> list[Any]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(input_ids=token, past_key_values=cache).logits
        return [logits, *flattened(cache)]


def flattened(cache: Any) -> list[Any]:
    return [part for layer in cache.layers for part in (layer.keys, layer.values)]


def export(model: Path, inputs: Path) -> None:
    text = (racing.BUILD.parent / "docs/guide.md").read_text()[:2000]
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    step, token = Step().eval(), tokens[:, CACHED_TOKENS : CACHED_TOKENS + 1]
    with torch.no_grad():
        past = [part.contiguous() for part in flattened(step.model(tokens[:, :CACHED_TOKENS]).past_key_values)]
    names = ["token", *(f"past{i}" for i in range(len(past)))]
    outputs = ["logits", *(f"present{i}" for i in range(len(past)))]
    torch.onnx.export(step, (token, past), model, input_names=names, output_names=outputs, verbose=False)
    np.savez(inputs, **{name: value.numpy() for name, value in zip(names, [token, *past], strict=True)})


def main() -> None:
    options = racing.start(argparse.ArgumentParser(description=__doc__))
    model, inputs = options.folder / "decode.onnx", options.folder / "decode.npz"
    if not inputs.exists():
        export(model, inputs)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session, feeds = onnxruntime.InferenceSession(model, settings), dict(np.load(inputs))
    expected = session.run(["logits"], feeds)[0]

    racing.print_header("Weights", f"ONNX Runtime {onnxruntime.__version__}", "spool", "Lead", "Difference")
    for weights, tolerance in TOLERANCES.items():
        graph = model if weights == "float32" else options.folder / f"decode_{weights}.json"
        if graph != model:
            racing.spool("quantize", model, "--to", weights, "-o", graph)
        got = racing.spool_results(graph, inputs)["logits"]
        difference = racing.checked_difference(weights, got, expected, tolerance)
        theirs, ours = racing.in_turns(
            options.rounds,
            lambda: racing.median_ms(lambda: session.run(None, feeds)),
            lambda: racing.spool_ms(graph, inputs, options.threads),
        )
        cells = [racing.duration(theirs), racing.duration(ours), f"{theirs / ours:.2f}×", f"{difference:.0e}"]
        racing.print_row(weights, *cells)


if __name__ == "__main__":
    main()
