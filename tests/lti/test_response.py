"""Poles, zeros, responses and spectra against the families' hand-written twins."""

from dataclasses import replace

import numpy as np
import pytest
from families import FAMILIES
from fitted_families import fitted, twin_response, twin_spectrum
from oracle import System, gradient, transfer
from scipy import linalg, signal

import symgen
from symgen.lti.system import invariant_zeros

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


def moved(fit, values, **fields):
    return replace(fit, theta=fit.kernel.vector(values), **fields)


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


def test_transmission_zeros():
    rng = np.random.default_rng(0)
    for direct in (0, 1):
        A, B, C = rng.normal(size=(6, 6)), rng.normal(size=(6, 2)), rng.normal(size=(2, 6))
        D = direct * np.outer(*rng.normal(size=(2, 2)))
        pencil = linalg.eigvals(np.block([[A, B], [C, D]]), np.diag([1.0] * 6 + [0, 0]))
        same_roots(invariant_zeros(A, B, C, D), pencil[abs(pencil) < 1e6], 1e-10)
    A, b, c, _ = transfer([1, 3], [1, 4, 6, 4])  # two outputs, (s + 3) and s (s + 3), share one zero
    same_roots(invariant_zeros(A, b[:, None], np.array([c, c @ A]), np.zeros((2, 1))), [-3], 1e-12)


def test_zeros_of_sixteen_poles_over_three_decades():
    wn, shapes = np.geomspace(1e6, 1e9, 8), np.random.default_rng(0).normal(size=8)
    A = linalg.block_diag(*([[0, w], [-w, -0.02 * w]] for w in wn))
    zeros = invariant_zeros(A, np.kron(wn, [0, 1])[:, None], np.kron(shapes, [1, 0])[None], np.zeros((1, 1)))
    terms = shapes * wn**2 / (zeros[:, None] ** 2 + 0.02 * wn * zeros[:, None] + wn**2)
    assert len(set(zeros)) == 14 and (abs(terms.sum(axis=1)) < 1e-11 * abs(terms).sum(axis=1)).all()


@pytest.mark.parametrize(
    "name", ["order_4_with_zeros", "feedthrough", "integrator", "building", "two_channels"]
)
def test_other_libraries_get_the_same_system(name):
    fit, f = fitted(name), np.array([0.05, 0.4, 1.0])
    wanted, converted = fit.frequency_response(f), fit.to_scipy(pade=9)
    found = np.moveaxis(fit.to_control(pade=9)(2j * np.pi * f), -1, 0)
    assert found.reshape(wanted.shape) == pytest.approx(wanted, rel=1e-9)
    if wanted.ndim == 1:
        assert converted.freqresp(2 * np.pi * f)[1] == pytest.approx(wanted, rel=1e-9)
    else:
        twin = System(converted.A, converted.C, 0, B=converted.B, D=converted.D)
        assert twin_response(twin, f) == pytest.approx(wanted, rel=1e-9)


def test_a_delay_is_never_dropped_silently():
    fit = fitted("own_noise_filter")
    for convert in (fit.to_control, fit.to_scipy):
        with pytest.raises(symgen.SpecError, match=r"delay of 0\.3.*pade"):
            convert()
    K, tau, L = (fit.params[name] for name in ("K", "tau", "L"))
    assert fit.to_scipy(pade=0).num == pytest.approx([K / tau])
    assert fit.to_scipy(pade=1).num == pytest.approx([-K / tau, K / tau * 2 / L])
    assert fit.to_control(pade=0).input_labels == ["u"]


def test_scipy_keeps_tiny_coefficients():
    values = {"c0": 1e-20, "c1": 2e-20, "c2": 3e-20, "a0": 9, "a1": 2.4, "a2": 10, "a3": 0.8, "R_d": 0}
    top = moved(fitted("order_4_with_zeros"), values).to_scipy().num
    assert top == pytest.approx([3e-20, 2e-20, 1e-20], rel=1e-12, abs=0)


def test_shapes_and_singular_frequencies():
    fit, grid = fitted("integrator"), np.array([[0, 1, 2], [3, 4, 5]])
    assert fit.frequency_response(grid).shape == fit.spectrum_band(grid).low.shape == (2, 3)
    assert np.ndim(fit.frequency_response(1)) == np.ndim(fit.response_band(1).low) == 0
    assert fit.frequency_response([]).shape == (0,)
    assert abs(fit.frequency_response(0)) == fitted("inertial_noise").spectrum(0) == np.inf
    assert fit.spectrum(0) == pytest.approx(2 * fit.dt * fit.params["R_d"])
    assert fitted("building").frequency_response(grid).shape == (2, 3, 1, 2)
    assert fitted("two_channels").spectrum(grid).shape == (2, 3, 2)
    assert fit.response_curves(grid).shape == (2, 3, 1 + len({*fit.names} & {*fit.kernel.names}))


def test_bad_arguments():
    fit = fitted("second_order")
    for f in ("1", [1j], [np.nan], None, [[1], [1, 2]]):
        with pytest.raises(symgen.SpecError, match="frequencies"):
            fit.frequency_response(f)
    for level in (95, 0, "high"):
        with pytest.raises(symgen.SpecError, match="level"):
            fit.spectrum_band([1.0], level)
