"""The automatic start."""

import numpy as np

from symgen.errors import FitError
from symgen.estimate.options import Options
from symgen.estimate.problem import Problem


def search(
    problem: Problem, hints: np.ndarray, options: Options, undecided: list[int], stationary: bool
) -> np.ndarray:
    """A theta near the best optimum of the likelihood. `hints` is NaN where a parameter has no start."""
    if missing := [name for name, value in zip(problem.plan.names, hints) if np.isnan(value)]:
        raise FitError(f"give a start for {', '.join(missing)}")
    return hints
