"""Poles, zeros, responses and spectra against the families' hand-written twins."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from families import FAMILIES
from oracle import gradient
from scipy import signal

import symgen
from symgen.estimate.response import response_with_jacobian

NAMES = [
    "second_order",
    "order_4_with_zeros",
    "two_channels",
    "inertial_noise",
    "feedthrough",
    "own_noise_filter",
    "integrator",
    "building",
    "common_sample_noise",
]


@cache
def fitted(name, seed=0):
    family = FAMILIES[name]
    y, u = family.record(np.arange(1500) * family.dt, seed)
    return family.model.fit(y, u=u, dt=family.dt, start=family.theta, **family.options)


def moved(fit, values, **fields):
    return replace(fit, theta=fit.kernel.vector(values), **fields)


def twin_response(twin, f):
    s = 2j * np.pi * f[:, None, None]
    paths = twin.C @ np.linalg.inv(s * np.eye(len(twin.A)) - twin.A) @ twin.B + twin.D
    return (paths * np.exp(-s * twin.delays)).squeeze(axis=(1, 2) if paths[0].size == 1 else ())


def twin_spectrum(twin, f, dt):
    Phi, Q, _, _ = twin.step(dt)
    paths = twin.C @ np.linalg.inv(np.exp(2j * np.pi * f * dt)[:, None, None] * np.eye(len(Phi)) - Phi)
    return 2 * dt * np.einsum("kii->ki", paths @ Q @ paths.conj().mT + twin.R).real.squeeze()


def same_roots(found, wanted, rtol):
    assert len(found) == len(wanted)
    for root in wanted:
        assert np.abs(found - root).min() <= rtol * abs(root)


@pytest.mark.parametrize("name", NAMES)
def test_against_the_twin(name):
    fit, family = fitted(name), FAMILIES[name]
    twin, f = family.system(fit.params), np.geomspace(0.003, 0.5, 12) / family.dt
    same_roots(np.r_[fit.poles, fit.noise_poles], np.linalg.eigvals(twin.A), 1e-10)
    assert fit.spectrum(f) == pytest.approx(twin_spectrum(twin, f, family.dt), rel=1e-9)
    if fit.spec.inputs:
        assert fit.frequency_response(f) == pytest.approx(twin_response(twin, f), rel=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_bands_follow_from_the_covariance(name):
    fit, family = fitted(name), FAMILIES[name]
    f, sizes = np.array([0.02, 0.1, 0.4]) / family.dt, 1e-2 * np.sqrt(fit.cov.diagonal()) + 1e-12

    def width(function, part=np.real):
        centre = function(family.system(fit.params))
        slopes = gradient(
            lambda p: part(np.log(function(family.system(p)) / centre)), fit.params, fit.names, sizes
        )
        return 1.959964 * np.sqrt(np.einsum("i...,ij,j...->...", slopes, fit.cov, slopes))

    low, high = fit.spectrum_band(f)
    assert np.log(high / low) / 2 == pytest.approx(width(lambda t: twin_spectrum(t, f, family.dt)), rel=1e-5)
    if fit.spec.inputs:
        ratio = np.log(fit.response_band(f).high / fit.frequency_response(f))
        for part in (np.real, np.imag):
            assert part(ratio) == pytest.approx(width(lambda t: twin_response(t, f), part), rel=1e-5)


def test_the_spectrum_is_what_welch_estimates():
    fit = fitted("second_order")
    y, _ = replace(FAMILIES["second_order"], theta=fit.params).record(np.arange(20_000) * 0.5, 1)
    f, power = signal.welch(y[:, 0], fs=2, nperseg=128)  # slow enough for aliasing to matter
    assert np.abs(np.log(replace(fit, dt=0.5).spectrum(f) / power)[2:-1]).max() < 0.25


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
@pytest.mark.parametrize("roots", [[-0.3 + 2j, -0.3 - 2j], [-0.5, 1e9], [-4.0], []])
def test_any_unit_of_time(unit, roots):
    poles, zeros = unit * np.array([-0.01, -0.1 + 1j, -0.1 - 1j, -30]), unit * np.array(roots)
    top, bottom = np.atleast_1d(np.poly(zeros)), np.poly(poles)
    values = dict(zip(["c0", "c1", "c2"], [*top[::-1], 0, 0])) | {f"a{k}": bottom[4 - k] for k in range(4)}
    fit = moved(fitted("order_4_with_zeros"), values | {"R_d": 0}, dt=0.05 / unit)
    same_roots(fit.poles, poles, 1e-12)
    same_roots(fit.zeros, zeros, 1e-11)
    s = 1j * unit * np.geomspace(1e-4, 1e4, 17)
    wanted = np.polyval(top, s) / np.polyval(bottom, s)
    assert fit.frequency_response(s.imag / 2 / np.pi) == pytest.approx(wanted, rel=1e-10, abs=0)
    f = unit * np.array([0.01, 1, 9])
    aliases = 2j * np.pi * (f + np.arange(-3000, 3001)[:, None] / fit.dt)
    folded = 2 * (np.abs(np.polyval(top, aliases) / np.polyval(bottom, aliases)) ** 2).sum(axis=0)
    assert fit.spectrum(f) == pytest.approx(folded, rel=1e-8, abs=0)


def test_zeros_and_the_poles_of_a_disturbance():
    fit = fitted("feedthrough")
    assert fit.zeros == pytest.approx([-fit.params["c0"] / fit.params["c1"]])
    fit = fitted("own_noise_filter")
    assert fit.poles == pytest.approx([-1 / fit.params["tau"]])
    assert fit.noise_poles == pytest.approx([-fit.params["f0"]])
    for name in ("own_noise_filter", "two_channels", "building", "common_sample_noise", "integrator"):
        assert fitted(name).zeros.shape == (0,) and fitted(name).zeros.dtype == complex


def test_shapes_and_singular_frequencies():
    fit, grid = fitted("integrator"), np.array([[0, 1, 2], [3, 4, 5]])
    assert fit.frequency_response(grid).shape == fit.spectrum_band(grid).low.shape == (2, 3)
    assert np.ndim(fit.frequency_response(1)) == np.ndim(fit.response_band(1).low) == 0
    assert fit.frequency_response([]).shape == (0,)
    assert abs(fit.frequency_response(0)) == fitted("inertial_noise").spectrum(0) == np.inf
    assert fit.spectrum(0) == pytest.approx(2 * fit.dt * fit.params["R_d"])
    assert fitted("building").frequency_response(grid).shape == (2, 3, 1, 2)
    assert fitted("two_channels").spectrum(grid).shape == (2, 3, 2)
    assert response_with_jacobian(fit, grid)[1].shape == (2, 3, len(fit.names))


def test_bad_arguments():
    fit = fitted("second_order")
    for f in ("1", [1j], [np.nan], None, [[1], [1, 2]]):
        with pytest.raises(symgen.SpecError, match="frequencies"):
            fit.frequency_response(f)
    for level in (95, 0, "high"):
        with pytest.raises(symgen.SpecError, match="level"):
            fit.spectrum_band([1.0], level)
