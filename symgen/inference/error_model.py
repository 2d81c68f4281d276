"""The errors of a measured response that states none: a constant part, and a part in proportion to its size."""

from typing import NamedTuple

import numpy as np

STEPS = np.linspace(0, 1, 17)[:, None, None]  # from the smallest size to the largest, in the logarithm
OWN = 20  # points from which each entry of the response has a model of its own
MOST = 1024  # points from which the shape is chosen
MIXTURE = 2.0  # nats that both parts together must gain over either alone


class ErrorModel(NamedTuple):
    """variance = constant + proportional * |G|^2, with one value of each for every entry."""

    constant: np.ndarray
    proportional: np.ndarray
    unknowns: int

    def variance(self, power: np.ndarray) -> np.ndarray:
        return self.constant + self.proportional * power

    def words(self) -> str:
        parts = []
        for values, factor, ending in (self.constant, 1, ""), (self.proportional, 100, "% of the response"):
            if len(sizes := factor * np.sqrt(values[values > 0])):
                parts.append(
                    " to ".join(dict.fromkeys(f"{x:.2g}" for x in (sizes.min(), sizes.max()))) + ending
                )
        return f"estimated: {' and '.join(parts)}, in rms"


@np.errstate(all="ignore")
def error_model(squares: np.ndarray, power: np.ndarray) -> ErrorModel:
    """The likeliest for these squared residuals and squared sizes, (points, entries), with NaN for the missing."""
    if len(squares) < OWN and squares.shape[1] > 1:
        return error_model(squares.reshape(-1, 1), power.reshape(-1, 1))
    seen = squares >= 0
    squares, power = np.where(seen, squares + 1e-24 * power, 0), np.where(seen, power, np.nan)
    top = np.fmax.reduce(power, initial=1e-290)
    power = np.where(seen, power / top + 1e-30, 1)
    stride, least = -(-len(squares) // MOST), power.min(axis=0)
    # The knee is the squared size at which the two parts are equal. Its first and last stand for one part alone.
    knees = (least / 10) ** (1 - STEPS) * 10.0**STEPS
    knees[0], knees[-1] = 0, 1e30
    shapes, taken = power[::stride] + knees, seen[::stride]
    cost = taken.sum(axis=0) * np.log((squares[::stride] / shapes).sum(axis=1) + 1e-300)
    cost += (np.log(shapes) * taken).sum(axis=1)
    cost[1:-1] += MIXTURE
    knee = knees[cost.argmin(axis=0), 0, np.arange(len(top))]
    level = (squares / (power + knee)).sum(axis=0) / np.maximum(seen.sum(axis=0), 1) + 1e-300
    mixed = (knee > 0) & (knee < 1e30)
    return ErrorModel(level * knee, level / top * (knee < 1e30), len(knee) + int(mixed.sum()))
