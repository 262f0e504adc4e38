"""A bar chart of speed ratios, as SVG."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 110, 60, 64, 14, 12
COLOURS = ["#0072b2", "#e69f00", "#009e73"]


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def ratio_chart(title: str, series: dict[str, dict[str, float]]) -> str:
    """The axis is logarithmic and bars start at 1, so a loss points left and is as long as an equal win."""
    groups = list(next(iter(series.values())))
    logs = [math.log2(ratio) for ratios in series.values() for ratio in ratios.values()]
    low, high = math.floor(min(0, *logs)), math.ceil(max(1, *logs))
    pitch = BAR * len(series) + GAP
    bottom = TOP + pitch * len(groups)

    def place(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [box(0, 0, WIDTH, bottom + 28, "white"), text(LEFT, 20, title)]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(box(place(tick), TOP - GAP / 2, 1, bottom - TOP, "#444" if tick == 1 else "#ddd"))
        parts.append(text(place(tick), bottom + 12, f"{tick:g}×", "middle"))
    for row, group in enumerate(groups):
        parts.append(text(LEFT - 10, TOP + row * pitch + (pitch - GAP) / 2 + 4, group, "end"))
    for index, (name, ratios) in enumerate(series.items()):
        legend = LEFT + 190 * index
        parts += [box(legend, 33, 10, 10, COLOURS[index]), text(legend + 15, 42, name)]
        for row, group in enumerate(groups):
            y = TOP + row * pitch + index * BAR
            start, end = sorted([place(1), place(ratios[group])])
            parts.append(box(start, y, end - start, BAR - 2, COLOURS[index]))
            parts.append(text(end + 5, y + 10, f"{ratios[group]:.2f}×"))

    frame = f'viewBox="0 0 {WIDTH} {bottom + 28}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
