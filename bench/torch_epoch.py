"""The demo's training loop in PyTorch, for comparison: torch_epoch.py DATA_FOLDER"""

import gzip
import os
import sys
import time
from pathlib import Path

import torch
from torch import nn

EPOCHS = 6
BATCH_SIZE = 128


def read_idx(path: Path, rank: int) -> torch.Tensor:
    return torch.frombuffer(bytearray(gzip.decompress(path.read_bytes())), dtype=torch.uint8, offset=4 + 4 * rank)


def main(folder: Path) -> None:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.manual_seed(0)
    images = read_idx(folder / "train-images-idx3-ubyte.gz", 3).reshape(-1, 784) / 255
    labels = read_idx(folder / "train-labels-idx1-ubyte.gz", 1).long()
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
    adam = torch.optim.Adam(model.parameters(), fused=True)

    for epoch in range(1, EPOCHS + 1):
        began = time.perf_counter()
        total = 0.0
        for batch in torch.randperm(len(labels)).split(BATCH_SIZE):
            adam.zero_grad()
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            loss.backward()
            adam.step()
            total += loss.item() * len(batch)
        print(f"epoch {epoch}/{EPOCHS}  loss {total / len(labels):.4f}  {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
