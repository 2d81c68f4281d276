"""A family's transfer functions at a few values of s, for comparing one set of parameters with another."""

import numpy as np

from symgen.kernel.kernel import Kernel, StateSpace
from symgen.lti import response
from symgen.objectives.parameters import ParameterMap

PROBES = np.array([0.4 + 0.3j, 0.2 + 1.1j, 0.9 + 2.3j, 1.7 + 0.6j])


def generic_point(kernel: Kernel, parameters: ParameterMap) -> np.ndarray:
    """Parameters that are all different and near 1 in size. Those fixed at 0 are 0."""
    count = len(kernel.names)
    signs = np.sign(parameters.theta[:count])
    signs[parameters.moving] = np.where(parameters.box.upper[: parameters.shared] <= 0, -1, 1)
    return signs * np.exp((np.arange(count) * 0.618034 + 0.3) % 1 - 0.5)


def probed(kernel: Kernel, model: StateSpace, s: np.ndarray = PROBES) -> tuple[np.ndarray, np.ndarray]:
    """For each s, the responses to the channels (without their delays) and to unit noises."""
    model = StateSpace(*(a[None] for a in model._replace(F=np.nan_to_num(model.F, posinf=1, neginf=-1))))
    paths = response.transfer(model.F, model.B, model.H, model.D, s)
    return paths[:, 0], response.noise_paths(model, kernel.facts.sampled, s)[:, 0]
