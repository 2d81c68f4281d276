"""A fitted model on a record."""

import numpy as np

from symgen.estimate.paths import Course
from symgen.estimate.result import Estimate
from symgen.mdb import Record


def course_of(estimate: Estimate, record: Record, run: int) -> Course:
    """The fitted model on a record, with the offsets of one run."""
    theta = np.concatenate([estimate.theta[: len(estimate.kernel.names)], estimate.offsets[run]])
    return Course(estimate.kernel, theta, record, list(estimate.holds.values()))
