"""Fine-tunes distilgpt2 with `spool train` and with PyTorch, in full and with LoRA, and compares losses and memory.

The method int8 is LoRA on quantised weights, which is compared with PyTorch's LoRA in float32.

Each run is a process of its own, on one thread. An epoch is two padded batches, so the losses are those of pairs of
steps. The exported model and PyTorch's results are kept in the folder, and used again.
"""

import argparse
import csv
import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"

ROOT = Path(__file__).resolve().parent.parent
MODEL = "distilbert/distilgpt2"
ROWS, BATCH, TOKENS, EPOCHS = 4, 2, 64, 4
PERPLEXITY_ROWS = 40
RATES = {"full": 5e-5, "lora": 1e-3, "int8": 1e-3}
RANK, ALPHA = 8, 16
IGNORED = -100
# For the losses. That of int8 is 3% of the perplexity.
TOLERANCES = {"full": 1e-3, "lora": 1e-3, "int8": math.log(1.03)}


def language_model() -> Any:
    """Maps tokens and their mask to logits, with no dropout."""
    import transformers

    class Logits(transformers.GPT2LMHeadModel):
        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return super().forward(input_ids=input_ids, attention_mask=attention_mask, use_cache=False).logits

    return Logits.from_pretrained(MODEL, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0).eval()


def export(folder: Path) -> None:
    import numpy as np
    import torch
    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)((ROOT / "docs/guide.md").read_text()).input_ids
    ids = np.array(tokens[: PERPLEXITY_ROWS * TOKENS]).reshape(PERPLEXITY_ROWS, TOKENS)
    np.savez(folder / "long_text.npz", input_ids=ids, attention_mask=np.ones_like(ids), target=ids)
    ids = ids[:ROWS]
    mask = (np.arange(TOKENS) < TOKENS - 7 * np.arange(ROWS)[:, None]).astype(np.int64)
    np.savez(folder / "text.npz", input_ids=ids * mask, attention_mask=mask, target=np.where(mask, ids, IGNORED))
    sizes = {0: "batch", 1: "tokens"}
    torch.onnx.export(
        language_model(),
        (torch.tensor(ids), torch.tensor(mask)),
        folder / "distilgpt2.onnx",
        input_names=["input_ids", "attention_mask"],
        output_names=["logits"],
        dynamic_shapes=(sizes, sizes),
        verbose=False,
    )


def mix_bits(word: int) -> int:
    word = (word + 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def minibatches(epoch: int) -> list[list[int]]:
    """spool's order of the rows, for seed 0."""
    order, key = list(range(ROWS)), mix_bits(mix_bits(0) + epoch)
    for left in range(ROWS, 1, -1):
        other = mix_bits(key + left) % left
        order[left - 1], order[other] = order[other], order[left - 1]
    return [order[start : start + BATCH] for start in range(0, ROWS, BATCH)]


def add_adapters(model: Any, start: Path) -> list[Any]:
    """Freezes the model, and gives it the adapters that spool starts from."""
    import safetensors.torch

    model.requires_grad_(False)
    tensors = safetensors.torch.load_file(start)
    scale = float(tensors.pop("lora_alpha")) / RANK
    adapters = {name: value.requires_grad_() for name, value in tensors.items()}
    for name, layer in model.named_modules():
        if f"{name}.lora_A.weight" in adapters:
            a, b = adapters[f"{name}.lora_A.weight"], adapters[f"{name}.lora_B.weight"]
            layer.register_forward_hook(lambda _, x, y, a=a, b=b: y + x[0] @ a.T @ b.T * scale)
    return list(adapters.values())


def train_in_torch(folder: Path, method: str) -> None:
    import numpy as np
    import torch

    torch.set_num_threads(1)
    model, data = language_model(), {name: torch.tensor(value) for name, value in np.load(folder / "text.npz").items()}
    trained = add_adapters(model, folder / "start.safetensors") if method != "full" else model.parameters()
    optimizer = torch.optim.AdamW(trained, RATES[method], fused=True)
    losses = []
    for epoch in range(EPOCHS):
        total, count = 0.0, 0
        for rows in minibatches(epoch):
            optimizer.zero_grad()
            logits, labels = model(data["input_ids"][rows], data["attention_mask"][rows]), data["target"][rows, 1:]
            loss = torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels.flatten())
            loss.backward()
            optimizer.step()
            counted = int((labels != IGNORED).sum())
            total, count = total + loss.item() * counted, count + counted
        losses.append(total / count)
    print(json.dumps(losses))


def measured(*command: object) -> dict[str, Any]:
    """Runs a command, and gives its output and its peak resident memory."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return {"output": output, "megabytes": usage.ru_maxrss * 1024 / 1e6}


def training(spool: Path, model: Path, data: Path, method: str) -> list[object]:
    command: list[object] = [spool, "train", model, "--data", data, "--standard-loss", "next-token"]
    command += ["--optimizer", "adamw", "--batch", BATCH, "--threads", 1, "--quiet"]
    if method != "full":
        command += ["--lora", "*c_attn.weight", "--lora-rank", RANK, "--lora-alpha", ALPHA]
    return command


def perplexity(spool: Path, model: Path) -> float:
    """Before training: new adapters add nothing, and at a rate of zero they stay as they are."""
    command = training(spool, model, model.parent / "long_text.npz", "lora")
    run = measured(*command, "--rate", 0, "--epochs", 1, "--weights", model.parent / "start.safetensors")
    return math.exp(json.loads(run["output"])["loss"])


def compare(spool: Path, folder: Path, method: str) -> str:
    model = folder / "distilgpt2.onnx"
    before = perplexity(spool, model)
    kept = folder / f"torch_{method}.json"
    if not kept.exists():
        kept.write_text(json.dumps(measured(sys.executable, __file__, "--folder", folder, "--child", method)))
    peer = json.loads(kept.read_text())

    for old in folder.glob(f"{method}.*"):
        old.unlink()
    result: list[object] = ["-o", folder / f"{method}.onnx"]
    if method == "int8":
        measured(spool, "quantize", model, "-o", folder / "quantised.json")
        model, unquantised = folder / "quantised.json", before
        before = perplexity(spool, model)
        if not abs(math.log(before / unquantised)) < TOLERANCES[method]:
            sys.exit(f"quantising changes the perplexity from {unquantised} to {before}")
        result = ["--weights", folder / "int8.safetensors"]
    train = [*training(spool, model, folder / "text.npz", method), *result]
    train += ["--rate", RATES[method], "--log", folder / f"{method}.csv"]
    first = measured(*train, "--epochs", EPOCHS // 2, "--checkpoint-every", 3)
    resumed = measured(*train, "--epochs", EPOCHS, "--resume")
    with open(folder / f"{method}.csv") as log:
        losses = [float(row["loss"]) for row in csv.DictReader(log)]
    expected = json.loads(peer["output"])
    difference = max(abs(ours - theirs) for ours, theirs in zip(losses, expected, strict=True))
    if not difference < TOLERANCES[method]:
        sys.exit(f"{method}: the losses are {expected} in PyTorch, but {losses} in spool")
    checkpoint = sum(file.stat().st_size for file in folder.glob(f"{method}.checkpoint.json*")) / 1e6
    return (
        f"| {method} | {before:.1f} | {losses[0]:.3f} to {losses[-1]:.3f} | {difference:.0e} | {peer['megabytes']:.0f} "
        f"| {first['megabytes']:.0f} | {resumed['megabytes']:.0f} | {checkpoint:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(RATES), help=", ".join(RATES))
    parser.add_argument("--spool", type=Path, default=ROOT / "build/bin/spool")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/distilgpt2")
    parser.add_argument("--child", choices=["export", *RATES], help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.child:
        return export(args.folder) if args.child == "export" else train_in_torch(args.folder, args.child)
    if not (args.folder / "distilgpt2.onnx").exists():
        measured(sys.executable, __file__, "--folder", args.folder, "--child", "export")
    print("| Method | Perplexity | Loss | Largest difference | PyTorch MB | spool MB | Resumed MB | Checkpoint MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for method in args.methods:
        print(compare(args.spool, args.folder, method), flush=True)


if __name__ == "__main__":
    main()
