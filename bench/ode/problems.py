"""The problems of problems.hpp. Each slope works on CasADi's symbols, and the two that are raced on JAX's arrays too."""

from collections.abc import Callable
from typing import Any, NamedTuple

from casadi import cos, sin


class Problem(NamedTuple):
    slope: Callable[[Any, Any, Any], list[Any]]
    y0: list[float]
    parameters: list[float]
    times: list[float]


def robertson(t: Any, y: Any, p: Any) -> list[Any]:
    a, b, c = p[0] * y[0], p[1] * y[1] * y[1], p[2] * y[1] * y[2]
    return [c - a, a - b - c, b]


def hires(t: Any, y: Any, p: Any) -> list[Any]:
    bound = p[1] * y[5] * y[7]
    return [
        -p[0] * y[0] + 0.43 * y[1] + 8.32 * y[2] + p[2],
        p[0] * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + p[0] * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * (y[5] + y[6]),
        -bound + 0.69 * (y[3] + y[6]) + p[0] * y[4] - 0.43 * y[5],
        bound - 1.81 * y[6],
        1.81 * y[6] - bound,
    ]


def van_der_pol(t: Any, y: Any, p: Any) -> list[Any]:
    return [y[1], p[0] * (1 - y[0] * y[0]) * y[1] - p[1] * y[0]]


def oregonator(t: Any, y: Any, p: Any) -> list[Any]:
    return [p[0] * (y[1] + y[0] * (1 - p[1] * y[0] - y[1])), (y[2] - (1 + y[0]) * y[1]) / p[0], p[2] * (y[0] - y[2])]


def prothero_robinson(t: Any, y: Any, p: Any) -> list[Any]:
    return [-p[0] * (y[0] - sin(p[1] * t)) + p[1] * cos(p[1] * t)]


def lotka_volterra(t: Any, y: Any, p: Any) -> list[Any]:
    return [y[0] * (p[0] - p[1] * y[1]), y[1] * (p[3] * y[0] - p[2])]


def brusselator(t: Any, y: Any, p: Any) -> list[Any]:
    made = y[0] * y[0] * y[1] - p[1] * y[0]
    return [p[0] + made - y[0], -made]


def rigid_body(t: Any, y: Any, p: Any) -> list[Any]:
    return [p[0] * y[1] * y[2], p[1] * y[0] * y[2], p[2] * y[0] * y[1]]


def lorenz(t: Any, y: Any, p: Any) -> list[Any]:
    return [p[0] * (y[1] - y[0]), y[0] * (p[1] - y[2]) - y[1], y[0] * y[1] - p[2] * y[2]]


def fitzhugh_nagumo(t: Any, y: Any, p: Any) -> list[Any]:
    return [p[2] * (y[0] - y[0] * y[0] * y[0] / 3 + y[1]), (p[0] - y[0] - p[1] * y[1]) / p[2]]


def pendulum_at_rest(t: Any, y: Any, p: Any) -> list[Any]:
    return [y[1], p[1] - 1 - p[0] * sin(y[0])]


PROBLEMS = [
    Problem(robertson, [1, 0, 0], [0.04, 3e7, 1e4], [0, 0.01, 1, 100, 1e4]),
    Problem(hires, [1, 0, 0, 0, 0, 0, 0, 0.0057], [1.71, 280, 0.0007], [0, 1, 10, 100, 321.8122]),
    Problem(van_der_pol, [2, 0], [1000, 1], [0, 500, 1000, 2000, 3000]),
    Problem(oregonator, [1, 2, 3], [77.27, 8.375e-6, 0.161], [0, 30, 120, 240, 360]),
    Problem(prothero_robinson, [1], [1e6, 1], [0, 1e-6, 1, 5, 10]),
    Problem(lotka_volterra, [1, 1], [1.5, 1, 3, 1], [0, 2.5, 5, 7.5, 10]),
    Problem(brusselator, [1.5, 3], [1, 3], [0, 5, 10, 15, 20]),
    Problem(rigid_body, [0, 1, 1], [1, -1, -0.51], [0, 3, 6, 9, 12]),
    Problem(lorenz, [1, 1, 1], [10, 28, 8 / 3], [0, 0.5, 1, 2, 3]),
    Problem(fitzhugh_nagumo, [-1, 1], [0.2, 0.2, 3], [0, 5, 10, 15, 20]),
    Problem(pendulum_at_rest, [0, 0], [9.81, 1], [0, 2.5, 5, 7.5, 10]),
]
