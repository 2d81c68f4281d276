"""A family's transfer functions at a few values of s, for comparing one set of parameters with another."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from symgen.estimate.plan import Plan
from symgen.kernel.kernel import Kernel, StateSpace

Made = TypeVar("Made")
PROBES = np.array([0.4 + 0.3j, 0.2 + 1.1j, 0.9 + 2.3j, 1.7 + 0.6j])


def generic_point(kernel: Kernel, plan: Plan) -> np.ndarray:
    """Parameters that are all different and near 1 in size. Those fixed at 0 are 0."""
    count = len(kernel.names)
    signs = np.sign(plan.theta[:count])
    signs[plan.free[: plan.parameters]] = np.where(plan.upper[: plan.parameters] <= 0, -1, 1)
    return signs * np.exp((np.arange(count) * 0.618034 + 0.3) % 1 - 0.5)


def transfer(kernel: Kernel, model: StateSpace, s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each s: the responses to the channels (without their delays) and to unit noises, and log |det(I - F/s)|."""
    diagonal = np.repeat(s[:, None], len(model.F), 1)
    diagonal[:, kernel.facts.sampled] = 1
    matrices = np.eye(len(model.F)) - np.nan_to_num(model.F, posinf=1, neginf=-1) / diagonal[..., None]
    seen = model.H @ np.linalg.inv(matrices) / diagonal[:, None]
    return (
        seen @ model.B + model.D,
        seen @ model.Gamma * np.sqrt(abs(model.Q)),
        np.linalg.slogdet(matrices)[1],
    )


def reaches(F: np.ndarray) -> np.ndarray:
    """Entry i, j says whether state j acts on state i, by any path."""
    reach = (F != 0) | np.eye(len(F), dtype=bool)
    for _ in range(len(F).bit_length()):
        reach = reach @ reach
    return reach


def remembered(kernel: Kernel, plan: Plan, make: Callable[[Kernel, Plan], Made]) -> Made:
    """What `make` finds out about a kernel under a plan, kept with the kernel's plans."""
    key = make, id(plan)
    if (entry := kernel.plans.get(key)) is None:
        with np.errstate(all="ignore"):
            entry = kernel.plans[key] = plan, make(kernel, plan)
    return entry[1]
