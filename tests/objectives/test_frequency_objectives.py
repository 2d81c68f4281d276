"""Both fused passes, against dense NumPy and SciPy's distributions."""

import pickle

import numpy as np
import pytest
from scipy import stats

import symgen
from symgen.objectives.frequency import ResponseObjective, SpectrumObjective
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import parameter_map
from symgen.optimise.trust_region import descend
from symgen.spec.schema import from_table

TABLE = {
    "outputs": ["y", "z"],
    "inputs": {"u": {}, "r": {}},
    "equations": {
        "y": "K/(1 + a*s^n) * (u + w) + b*s*r + v",
        "z": "exp(-L*s)/(s + b) * (u + w) + r/K + white",
    },
    "noise": {"w": {"intensity": "Q"}, "v": {"variance": "R"}, "white": {"intensity": "R*Q"}},
    "parameters": {name: {"min": 0} for name in ["K", "a", "n", "b", "L", "Q", "R"]},
}
THETA, DT = np.array([2, 0.5, 0.8, 0.7, 0.1, 1.5, 0.3, 0, 0]), 0.2


@pytest.fixture(scope="module")
def kernel():
    return symgen.Model(from_table(TABLE, "pair")).kernel


def response(theta, f):
    (K, a, n, b, L, *_), s = theta, 2j * np.pi * f
    return np.array([[K / (1 + a * s**n), b * s], [np.exp(-L * s) / (s + b), 0 * s + 1 / K]]).transpose(
        2, 0, 1
    )


def spectrum(theta, f):
    Q, R = theta[5:7]
    return 2 * (Q * abs(response(theta, f)[:, :, 0]) ** 2 + [R * DT, R * Q])


def slopes(function, free):
    return np.transpose([(function(THETA + h) - function(THETA - h)) / 2e-6 for h in 1e-6 * np.eye(9)[free]])


def check(point, value, residuals, J, variance=1):
    assert not point.status and point.count == len(residuals)
    assert (point.value, point.loglike) == pytest.approx((value, -value), rel=1e-11)
    assert point.squares == pytest.approx(residuals @ residuals, rel=1e-11)
    assert point.gradient == pytest.approx(J.T @ residuals / variance, rel=1e-6, abs=1e-5)
    assert point.information == pytest.approx(J.T @ J / variance, rel=1e-6, abs=1e-5)


def check_squares(point, errors, weights, free):
    e = errors(THETA)
    variance = np.mean(weights * e * e)
    value = -stats.norm.logpdf(e, scale=np.sqrt(variance / weights)).sum()
    check(point, value, e * np.sqrt(weights), slopes(errors, free) * np.sqrt(weights)[:, None], variance)


@pytest.mark.parametrize("logarithmic", [False, True, "magnitude"])
@pytest.mark.parametrize(("count", "fixed"), [(3, {}), (64, {"a": 0.5}), (141, {"K": 2, "L": 0.1})])
def test_responses(kernel, logarithmic, count, fixed):
    rng, f = np.random.default_rng(count), np.geomspace(0.01, 5, count)
    H = response(THETA, f) * np.exp(rng.normal(size=(count, 2, 2, 2)) @ [0.3, 2j])
    weights = rng.uniform(0.5, 2, H.shape)
    H[1, 0, 1], weights[2, 1, 0] = np.nan, 0
    used = np.isfinite(H) & (weights > 0)

    def errors(theta):
        G = response(theta, f)[used]
        e = np.log(G / H[used]) if logarithmic else G - H[used]
        return e.real if logarithmic == "magnitude" else e.view(float)

    parameters = parameter_map(kernel, 1, fixed, offset=False)
    point = ResponseObjective(kernel, parameters, f, H, weights, Meter(), logarithmic)(THETA)
    check_squares(
        point, errors, np.repeat(weights[used], 1 if logarithmic == "magnitude" else 2), parameters.free
    )


@pytest.mark.parametrize(("count", "fixed"), [(3, {}), (141, {"K": 2})])
def test_spectra(kernel, count, fixed):
    rng, f = np.random.default_rng(count), np.linspace(0, 5, count)
    averages = rng.integers(1, 9, count)
    P = spectrum(THETA, f) * rng.gamma(averages[:, None], 1 / averages[:, None], (count, 2))
    P[1] = np.nan, 0
    used, parameters = P > 0, parameter_map(kernel, 1, fixed, offset=False)
    a, S = np.repeat(averages, 2)[used.ravel()], spectrum(THETA, f)[used]

    def errors(theta):
        return np.log(spectrum(theta, f)[used] / P[used])

    objective = SpectrumObjective(kernel, parameters, f, P, averages, DT, Meter())
    J = slopes(errors, parameters.free) * np.sqrt(a)[:, None]
    check(
        objective(THETA),
        -stats.gamma.logpdf(P[used], a, scale=S / a).sum(),
        np.sqrt(a) * (1 - P[used] / S),
        J,
    )
    check_squares(objective.but(logarithmic=True)(THETA), errors, a, parameters.free)
    assert objective(THETA * [1, 1, 1, 1, 1, 1, -1e-9, 1, 1]).status


def test_exact_data_have_an_optimum_and_an_undefined_model_has_a_status(kernel):
    f, parameters = np.linspace(0, 3, 30), parameter_map(kernel, 1, {"Q": 1, "R": 1}, offset=False)
    objective = ResponseObjective(kernel, parameters, f, response(THETA, f), 1, Meter())
    assert objective.compiled
    assert descend(objective, objective(THETA * 1.2), 1e-6).point.theta[:5] == pytest.approx(
        THETA[:5], rel=1e-10
    )
    assert pickle.loads(pickle.dumps(objective))(THETA).value == objective(THETA).value
    for wrong in 0, np.nan, np.inf:
        point = objective(np.r_[wrong, THETA[1:]])
        assert point.status and point.value == np.inf
    assert objective.but(weights=0)(THETA).status
    with pytest.raises(symgen.DataError, match=r"shape \(30, 2, 2\)"):
        objective.but(H=objective.H[:, :1])(THETA)
    with pytest.raises(symgen.SpecError, match="3 values"):
        objective(THETA[:3])
