"""What an estimate knows of itself when it was fitted by frequency."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from symgen.mdb.frequency import Bands, FrequencyResponse, Spectrum
from symgen.objectives.objective import Likelihood

KINDS = ("response", "spectrum", "band")


class Lines(NamedTuple):
    """The fitted lines, by rising frequency. The other arrays have a column for each name, and NaN if missing.

    Responses are complex and densities real. The residuals have a mean square of 1 if the model is right.
    """

    f: np.ndarray
    names: list[str]
    measured: np.ndarray
    model: np.ndarray
    residuals: np.ndarray


@dataclass(frozen=True, eq=False)
class Swept:
    """`kind` is a measured "response" or "spectrum", or a "band" of time records."""

    kind: str
    span: tuple[float, float]  # the lowest and highest frequency fitted, apart from 0
    points: int  # lines fitted
    bands: Bands | None = None  # as asked for
    aliased: bool = False  # the model is that of point samples, not the continuous one
    nuisance: int = 0  # unknowns outside theta, such as noise levels and terms for the records' ends
    unused: tuple[str, ...] = ()  # parameters that such data do not show
    errors: str = ""  # the model of the errors, in words
    # Intervals that took a profile, by name and level. A saved fit keeps those at 95%.
    intervals: dict[tuple[str, float], tuple[float, float]] = field(default_factory=dict, kw_only=True)
    # A saved fit has none of the rest.
    objective: Likelihood | None = None
    lines: Callable[[], Lines] | None = None
    data: FrequencyResponse | Spectrum | None = None  # None for a band

    def saved(self) -> "Swept":
        """Without the data."""
        return replace(self, objective=None, lines=None, data=None)
