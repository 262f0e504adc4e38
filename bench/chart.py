"""Draws docs/performance.svg, the README's chart, from the tables in docs/performance.md."""

import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LEFT, RIGHT, TOP, BAR, PITCH = 740, 275, 50, 34, 12, 18
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"]

# Each group has a title, and for each bar the first cell of its row in a table, and its label.
GROUPS = {
    "Small derivatives, beside CasADi's C": {
        "The forward's Jacobian": "A robot arm's Jacobian",
        "Its sparse Hessian": "A trajectory's sparse Hessian",
    },
    "Gradients, beside PyTorch or JAX": {
        "tiny": "A tiny perceptron",
        "cnn": "A convolutional network",
        "transformer": "A small transformer",
    },
    "Real models' gradients, beside PyTorch": {"gpt2": "GPT-2", "bert": "BERT", "resnet18": "ResNet-18"},
    "Inference, beside ONNX Runtime": {
        "ResNet-18": "ResNet-18",
        "MobileNetV2": "MobileNetV2",
        "float32": "One token of GPT-2",
    },
}


def leads() -> dict[str, float]:
    """The column "Lead" of every table, by the first cell of the row. The first row of a name counts."""
    found: dict[str, float] = {}
    for block in (DOCS / "performance.md").read_text("utf-8").split("\n\n"):
        header, *rows = ([cell.strip() for cell in line.split("|")[1:]] for line in block.splitlines())
        if "Lead" in header:
            for row in rows[1:]:
                found.setdefault(row[0], float(row[header.index("Lead")].rstrip("×")))
    return found


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def chart(lead: dict[str, float]) -> str:
    """The axis is logarithmic and bars start at 1, so a loss points left and is as long as an equal win."""
    logs = [math.log2(lead[row]) for bars in GROUPS.values() for row in bars]
    low, high = math.floor(min(0, *logs)), math.ceil(max(1, *logs))
    bottom = TOP + PITCH * (len(GROUPS) + len(logs))

    def place(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [box(0, 0, WIDTH, bottom + 24, "white"), text(LEFT, 20, "How many times faster spool is, on one core")]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(box(place(tick), TOP, 1, bottom - TOP, "#444" if tick == 1 else "#ddd"))
        parts.append(text(place(tick), bottom + 14, f"{tick:g}×", "middle"))
    y = TOP
    for colour, (title, bars) in zip(COLOURS, GROUPS.items(), strict=True):
        parts.append(text(LEFT - 8, y + 12, title, "end", "bold"))
        y += PITCH
        for row, label in bars.items():
            start, end = sorted([place(1), place(lead[row])])
            parts += [text(LEFT - 8, y + 10, label, "end"), box(start, y, end - start, BAR, colour)]
            parts.append(text(end + 5, y + 10, f"{lead[row]:.1f}×"))
            y += PITCH

    frame = f'viewBox="0 0 {WIDTH} {bottom + 24}" font-family="sans-serif" font-size="11"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(chart(leads()), "utf-8")
