"""Dimensional analysis: how a family's parameters follow the units of time and of its signals."""

import numpy as np


class Dimensions:
    """From the slopes of all that data could show by the logarithms of the parameters, and then of the units.

    `powers` has a row for each parameter, and a column for each unit. `fixed` is NaN for a free parameter.
    """

    def __init__(self, slopes: np.ndarray, reference: np.ndarray, fixed: np.ndarray) -> None:
        count = len(reference)
        left, values, right = np.linalg.svd(slopes[:, :count], full_matrices=len(slopes) < count)
        rank = int((values > 1e-7 * values[0]).sum())
        self.powers = -right[:rank].T @ (left[:, :rank].T @ slopes[:, count:] / values[:rank, None])
        symmetries, self._known = right[rank:].T, np.flatnonzero(np.nan_to_num(fixed))
        self._slide = symmetries @ np.linalg.pinv(symmetries[self._known], 1e-6)
        if np.abs(self._slide).max(initial=0) > 100:
            self._slide = 0 * self._slide
        self._reference, self._wanted = reference, np.log(np.abs(fixed[self._known] / reference[self._known]))

    def scaled(self, shift: np.ndarray) -> np.ndarray:
        """The reference times exp(shift), then moved along any symmetry that brings it to the fixed values."""
        if len(self._known):
            shift = shift + (self._wanted - shift[..., self._known]) @ self._slide.T
        return self._reference * np.exp(np.minimum(np.maximum(shift, -600), 600))
