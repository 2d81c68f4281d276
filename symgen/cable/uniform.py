"""The model family of a uniform line whose elements vary smoothly with frequency, and what is likely in it.

Each element is a level and a series of soft steps, evenly spaced in log f. R's series corrects a skin effect,
which in a pair of wires of any size begins near w = 3 R/L. The steps of R and of L are independent, since the
usual tables of cables are not causal.
"""

import math
from functools import cache

import numpy as np

from symgen.kernel.kernel import Kernel
from symgen.spec.schema import from_table

STEPS = 16
# The usual change, for each unit of log f: of log R, of L and C over their levels, and of the loss tangent
SLOPES = {"R": 0.1, "L": 0.04, "G": 0.002, "C": 0.005}
REACH = 1.0  # in log f, over which slopes are alike
# How far each may lie from its start. `flat` is the share of R that has no skin effect, `sharp` shapes the
# corner, and G is a loss tangent. All but `flat` and G are logarithms.
LEVELS = {"corner": 0.3, "flat": 0.15, "sharp": 0.3, "G": 0.01, "R": 5.0, "L": 5.0, "C": 5.0}
CORNER, FLAT, SHARP = 3.0, 0.15, 0.2  # between the tables' 0 and 0, and a round wire's 0.25 and 0.4
WAVES = {"x": "sqrt(Z*Y)", "decay": "exp(-x)"}
OUTPUTS = {
    "open": {"y": "2*decay / (1 + decay^2) * u"},
    "two_port": {
        "b1": "(Z/ohms - Y*ohms) * (1 - decay^2) / (4*x*decay) * b2",
        "b2": "2*decay / (1 + decay^2 + (Z/ohms + Y*ohms) * (1 - decay^2) / (2*x)) * u",
    },
    "elements": {"series": "Z * u", "shunt": "Y * u"},
}


@cache
def family(kind: str) -> Kernel:
    """Z and Y are of the whole piece. theta has the LEVELS, each element's steps, their places, and `ohms`."""
    steps = {name: [f"{name}{k}" for k in range(STEPS)] for name in (*SLOPES, "w")}
    R, L, G, C = (
        " + ".join(f"{step} * (s^2 / (s^2 - {w}^2))" for step, w in zip(steps[name], steps["w"]))
        for name in SLOPES
    )
    equations = {
        "skin": "flat + (1 - flat) * exp(log(1 + exp(exp(sharp) * (log(-s^2) + 2*(L - R - corner)))) / (4*exp(sharp)))",
        "Z": f"exp(R + {R}) * skin + s*exp(L) * (1 + {L})",
        "Y": f"exp(C) * (sqrt(-s^2) * (G + {G}) + s * (1 + {C}))",
    }
    names = [*LEVELS, *(step for row in steps.values() for step in row), *["ohms"] * (kind == "two_port")]
    table = {
        "outputs": list(OUTPUTS[kind]),
        "inputs": {"u": {}},
        "equations": equations | (WAVES if kind != "elements" else {}) | OUTPUTS[kind],
        "parameters": {name: {} for name in names},
    }
    return Kernel(from_table(table, f"cable_{kind}"))


class Prior:
    """A Gaussian belief about theta. It decides what the data leave open, and says how open that is."""

    def __init__(self, f: np.ndarray, ohms: float | None) -> None:
        """For tones at `f`, between ports of `ohms`; an open end shows only the product of Z and Y."""
        spacing = max(math.log(f[-1] / f[0]) / (STEPS - 3), 0.5)
        places = spacing * (np.arange(STEPS) + 2 - STEPS)
        alike = np.linalg.inv(spacing**2 * np.exp(-abs(places - places[:, None]) / REACH))
        self._rest = np.zeros(STEPS * len(SLOPES)), math.tau * f[-1] * np.exp(places), [ohms or 0]
        levels, slopes = [*LEVELS.values()][: None if ohms else -1], [*SLOPES.values()][: None if ohms else 2]
        self.free = [*range(len(levels)), *range(len(LEVELS), len(LEVELS) + STEPS * len(slopes))]
        self._blocks: list[slice] = []
        self._usual = np.zeros((len(self.free),) * 2)
        for block in [np.eye(1) / size**2 for size in levels] + [alike / size**2 for size in slopes]:
            first = self._blocks[-1].stop if self._blocks else 0
            self._blocks.append(rows := slice(first, first + len(block)))
            self._usual[rows, rows] = block
        self.mean, self.precision = np.empty(0), self._usual.copy()

    def typical(self, f: float, gamma: complex, impedance: float) -> np.ndarray:
        """The theta of a line with about this gamma l and this size of Zc at f."""
        w, Y = math.tau * f, abs(gamma) / impedance
        Z = gamma**2 / (1j * Y)
        R, X = np.maximum([Z.real, Z.imag], 1e-3 * abs(Z))
        skin = (X / CORNER / R) ** 2 / 2
        levels = np.log([R / np.sqrt(skin + np.hypot(skin, 1)), X / w, Y / w])
        return np.concatenate([[math.log(CORNER), FLAT, SHARP, 0], levels, *self._rest])

    def loosen(self, theta: np.ndarray, cov: np.ndarray) -> bool:
        """MacKay's update, for parts that stray further than is usual. Returns whether any was freed much."""
        offset, before = (theta - self.mean)[self.free], self.precision.copy()
        for rows in self._blocks:
            usual = self._usual[rows, rows]
            determined = len(usual) - np.sum(cov[rows, rows] * before[rows, rows])
            factor = offset[rows] @ usual @ offset[rows] / max(determined, 0.5)
            self.precision[rows, rows] = usual / min(max(factor, 1), 1e4)
        return bool((before.diagonal() > 1.5 * self.precision.diagonal()).any())
