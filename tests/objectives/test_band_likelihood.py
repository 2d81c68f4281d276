"""The likelihood of a band: its gradient, and its bins against the lines that they stand for."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.random import default_rng
from scipy.signal import lfilter

import symgen
from symgen.lti.bins import Bins
from symgen.objectives.band import Part
from symgen.objectives.band_colour import colour
from symgen.objectives.band_model import Sampling, predicted
from symgen.objectives.band_rows import Rows


@pytest.fixture(scope="module", params=["first_order_delay", "oscillator"])
def fit(request):
    u, noise = default_rng(0).normal(size=(2, 20_000))
    if request.param == "oscillator":
        channels = [lfilter([1], [1, -1.5, 0.95], u) + noise]
    else:
        channels = [lfilter([0, 0, 0.1, 0.2], [1, -0.9], u) + 0.1 * noise, u]
    return symgen.load(request.param).fit(*channels, dt=1, band=(0.001, 0.4), hold="zoh")


@pytest.mark.parametrize("hold", ["zoh", "foh", "bandlimited"])
def test_the_gradient_is_exact(fit, hold):
    sampling = Sampling(hold != "bandlimited", (hold,) * len(fit.holds))
    objective, theta = replace(fit.frequency.objective, sampling=sampling), fit.theta * 1.01
    steps = (np.eye(len(theta)) * theta * 1e-6)[objective.box.free]
    slopes = [
        (objective.value(theta + step) - objective.value(theta - step)) / (2 * step.sum()) for step in steps
    ]
    assert objective(theta).gradient == pytest.approx(slopes, rel=1e-4)


def test_bins_give_the_optimum_of_their_lines(fit, monkeypatch):
    monkeypatch.setattr(Bins, "narrow", property(lambda bins: bins.width > 0))
    (part,), objective = fit.frequency.objective.parts, fit.frequency.objective
    rows = Rows(part.rows.bins)
    assert len(rows.f) > 10 * len(part.rows.f)
    lines = replace(objective, parts=(Part(rows, rows.remainder(3.0, [], [])[None]),))(fit.theta)
    errors = np.sqrt(fit.cov.diagonal())
    assert (abs(np.linalg.solve(lines.information, lines.gradient)) < 0.4 * errors).all()
    assert np.sqrt(np.linalg.inv(lines.information).diagonal()) == pytest.approx(errors, rel=0.03)


def test_the_sum_of_images_is_the_sampled_response():
    kernel, f, a = (
        symgen.tf("D + K/(1 + (tau*s)^alpha)", input=True).kernel,
        np.linspace(0.01, 0.5, 9),
        np.exp(-0.5),
    )
    theta = kernel.vector({"D": 0.5, "K": 2, "tau": 2, "alpha": 1, "R_d": 1})
    response = predicted(kernel, theta, [], f, 1.0, Sampling(True, ("zoh",))).response.ravel()
    assert response == pytest.approx(0.5 + 2 * (1 - a) / (np.exp(2j * np.pi * f) - a), abs=1e-3)


def test_the_colour_follows_a_slope_a_line_and_a_correlation():
    f, g = np.arange(1, 4001) / 8000, default_rng(1)
    level = 1 + (0.05 / f) ** 2 + 300 * (abs(f - 0.3) < 0.001)
    first, second = g.normal(size=(2, 4000, 2)) @ [1, 1j] / 2**0.5
    errors = np.array([first * level**0.5, 0.8j * first + 0.6 * second])
    found = colour(f, errors[:, None] * errors.conj(), np.ones(4000))
    assert np.std(np.log(found[0, 0].real / level)) < 0.25 and np.ptp(found[1, 1].real) < 0.2
    assert np.median((found[1, 0] / np.sqrt(found[0, 0] * found[1, 1])).imag) == pytest.approx(0.8, abs=0.04)
