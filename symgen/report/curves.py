"""How a model's curve by frequency is drawn, whatever the data were."""

from typing import Any

import numpy as np

from symgen.inference.estimate import Estimate

DOTS = {"linestyle": "none", "marker": ".", "markersize": 3.5}


def roots(estimate: Estimate) -> np.ndarray:
    """All the poles and zeros that the model has."""
    return np.concatenate(list(estimate.roots().values()))


def with_resonances(f: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """A rising grid, made closer around each root within it."""
    near = (roots.imag[:, None] + roots.real[:, None] * np.linspace(-4, 4, 25)).ravel() / (2 * np.pi)
    return np.union1d(f, near[(near > f[0]) & (near < f[-1])])


def curve(
    axes: Any, f: np.ndarray, value: np.ndarray, band: Any, colour: str, label: str, scale: str = "log"
) -> None:
    axes.fill_between(f, *band, color=colour, alpha=0.22, linewidth=0)
    axes.plot(f, value, color=colour, label=label, zorder=3)
    axes.set(xscale=scale, xlim=(f[0], f[-1]))


def phase_band(angle: np.ndarray, value: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The limits in degrees about the unwrapped `angle` of `value`."""
    width = np.angle(high * value.conj(), deg=True)
    return angle - width, angle + width


def phase_near(values: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The phases in degrees, each within half a turn of `near`."""
    return near + np.angle(values * np.exp(-1j * np.radians(near)), deg=True)


def log_limits(axes: Any, *values: np.ndarray, margin: float = 3) -> None:
    """Room for these values, whatever the band does."""
    shown = np.concatenate(values)
    if len(shown := shown[np.isfinite(shown) & (shown > 0)]):
        low, high = max(shown.min(), shown.max() * 1e-16), shown.max()
        axes.set(ylim=(low / margin, high * margin), yscale="log")
