"""IPI as the method defines it, the optimisers, and the options of a fit."""

import pickle

import mpmath as mp
import numpy as np
import oracle
import pytest
from families import FAMILIES
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov
from scipy.signal import dlsim

import symgen

FAMILY = FAMILIES["second_order"]
TRUE, DT = FAMILY.theta, FAMILY.dt
START = {"c0": 2.2, "a0": 11, "a1": 1.1, "R_d": 0.02}


@pytest.fixture(scope="module")
def y():
    return FAMILY.record(np.arange(3000) * DT, seed=7)[0]


def test_theorem_1():
    """IPI - DPI does not depend on the trial filter. Both are exact expectations, for the kernel's filters."""
    true = FAMILY.model.discretize(TRUE, DT)
    S, K, h = true.innovation_variance, true.K_star, np.array([1.0, 0])
    differences, direct = [], []
    for seed in range(6):
        factors = np.exp(np.random.default_rng(seed).normal(0, 0.5 * bool(seed), 4))
        trial = FAMILY.model.discretize({k: v * f for (k, v), f in zip(TRUE.items(), factors)}, DT)
        gain = trial.Phi_star @ trial.K_star
        # The optimal filter's state and the candidate's, both driven by the true innovations.
        A = np.block(
            [[true.Phi_star, np.zeros((2, 2))], [np.outer(gain, h), trial.Phi_star - np.outer(gain, h)]]
        )
        b = np.r_[true.Phi_star @ K, gain]
        mismatch = np.hstack([np.eye(2), -np.eye(2)])
        direct.append(np.trace(mismatch @ solve_discrete_lyapunov(A, S * np.outer(b, b)) @ mismatch.T))
        # The plant's state and the candidate's, driven by the plant's two noises: no optimal filter here.
        noise = np.zeros((4, 4))
        noise[:2, :2], noise[2:, 2:] = true.L_star @ true.L_star.T, TRUE["R_d"] * np.outer(gain, gain)
        ahead = np.trace(mismatch @ solve_discrete_lyapunov(A, noise) @ mismatch.T)
        differences.append(ahead + 2 * TRUE["R_d"] + true.L_star[0] @ true.L_star[0] - direct[-1])
    assert direct[0] == pytest.approx(0, abs=1e-12) and max(direct) > 0.01
    assert differences == pytest.approx([S * (2 + K[1] ** 2)] * 6, rel=1e-9)


def literal_ipi(system, y, horizons, blocks):
    """(43), or its sliding form, minimised over the predictor's first state."""
    Phi, Q, _, _ = system.step(DT)
    C, n, p = system.C, len(Phi), max(horizons)
    P = solve_discrete_are(Phi.T, C.T, Q, system.R)
    gain = Phi @ P @ C.T @ np.linalg.inv(C @ P @ C.T + system.R)
    predictor = Phi - gain @ C, gain, np.eye(n), np.zeros((n, len(C))), 1
    g, free = dlsim(predictor, y)[1], np.stack([dlsim(predictor, 0 * y, x0=x0)[1] for x0 in np.eye(n)], -1)
    starts = np.arange(len(y) - p, -1, -p if blocks else -1)
    weight = 1 / y.std(axis=0) if len(C) > 1 else [1]
    rows = [
        (j, h, C[j] @ np.linalg.matrix_power(Phi, h))
        for j, count in enumerate(horizons)
        for h in range(count)
    ]
    eps = np.concatenate([(y[starts + h, j] - g[starts] @ row) * weight[j] for j, h, row in rows])
    start = np.concatenate([row @ free[starts] * weight[j] for j, _, row in rows])
    return np.sum((eps - start @ np.linalg.lstsq(start, eps, rcond=None)[0]) ** 2) / len(starts)


@pytest.mark.parametrize(
    ("name", "horizons", "options"),
    [
        ("second_order", [2], {}),
        ("second_order", [2], {"windows": "blocks"}),
        ("second_order", [7], {"horizon": 7}),
        ("second_order", [1], {"horizon": 1}),
        ("three_modes", [6], {}),
        ("two_channels", [2, 2], {}),
        ("two_channels", [3, 3], {"windows": "blocks", "horizon": 3}),
    ],
)
def test_ipi_is_the_methods(name, horizons, options):
    family = FAMILIES[name]
    y, _ = family.record(np.arange(301) * DT)
    cost = family.model.objective(y, dt=DT, criterion="ipi", offset=False, **options)

    def literal(theta):
        return literal_ipi(family.system(theta), y, horizons, "windows" in options)

    found = cost(family.theta)
    assert found.value == pytest.approx(literal(family.theta), rel=1e-10)
    sizes = [1e-3 * abs(family.theta[key]) for key in cost.names]
    assert found.gradient == pytest.approx(
        oracle.gradient(literal, family.theta, cost.names, sizes), rel=1e-6
    )


def test_gradient_against_high_precision_differences(y):
    y, names = y[:14, 0], list(TRUE)

    def dense(c0, a0, a1, R_d):
        root = mp.sqrt(a0 - a1**2 / 4)
        lags = [k * mp.mpf(DT) for k in range(len(y))]
        acf = [
            c0**2
            / (2 * a0 * a1)
            * mp.exp(-a1 * t / 2)
            * (mp.cos(root * t) + a1 / 2 / root * mp.sin(root * t))
            for t in lags
        ]
        cov = mp.matrix([[acf[abs(i - j)] + R_d * (i == j) for j in range(len(y))] for i in range(len(y))])
        return (mp.fdot(y.tolist(), mp.lu_solve(cov, y.tolist())) + mp.log(mp.det(2 * mp.pi * cov))) / 2

    with mp.workdps(40):
        slopes = [
            float(mp.diff(dense, list(TRUE.values()), [int(name == other) for other in names]))
            for name in names
        ]
    assert FAMILY.model.objective(y, dt=DT, offset=False)(TRUE).gradient == pytest.approx(slopes, rel=1e-10)


@pytest.mark.parametrize("criterion", ["ipi", "ml"])
@pytest.mark.parametrize("optimizer", ["newton", "gradient"])
def test_optimisers_agree(y, criterion, optimizer):
    usual = FAMILY.model.fit(y, dt=DT, start=START, criterion=criterion)
    other = FAMILY.model.fit(y, dt=DT, start=START, criterion=criterion, optimizer=optimizer)
    for name in usual.names:
        assert abs(other.params[name] - usual.params[name]) < 0.01 * usual.stderr[name]
    assert other.iterations > usual.iterations or optimizer == "newton"


def test_default_criterion(y):
    def chosen(data, **options):
        return FAMILY.model.fit(data, start={"a0": 9, "a1": 1, "c0": 3, "R_d": 0.01}, **options).criterion

    gappy = np.r_[y, [[np.nan]], y]
    assert chosen(y, dt=DT) == "ipi"
    assert {chosen(y, dt=DT, fixed={"R_d": 0.01}), chosen(gappy, dt=DT), chosen(y, dt=DT, yerr=0.01)} == {
        "ml"
    }


def test_ipi_reports_the_exact_likelihood_at_its_best_noise_scale(y):
    fit = FAMILY.model.fit(y[:300], dt=DT, start=START)

    def dense(scale):
        theta = fit.params | {"c0": fit.params["c0"] * scale**0.5, "R_d": fit.params["R_d"] * scale}
        return FAMILY.system(theta).loglike(np.arange(300) * DT, y[:300], offset=fit.params["y_offset"])

    assert fit.criterion == "ipi" and fit.loglike == pytest.approx(dense(1), abs=1e-8)
    assert dense(0.999) < dense(1) > dense(1.001)


def test_bounds_and_fixed_values(y):
    fit = FAMILY.model.fit(y, dt=DT, start=START | {"a0": 7}, bounds={"a0": (None, 8)}, fixed={"a1": 0.7})
    assert (fit.params["a0"], fit.params["a1"], fit.on_bound) == (8, 0.7, ["a0"])
    assert fit.names == ["c0", "a0", "R_d", "y_offset"] and fit.stderr["a1"] == 0
    swapped = FAMILY.model.fit(y, dt=DT, start=START | {"Q": 1}, fixed={"Q": None, "c0": 1})
    assert swapped.params["Q"] == pytest.approx(
        FAMILY.model.fit(y, dt=DT, start=START).params["c0"] ** 2, rel=1e-3
    )


def test_several_runs_have_their_own_intervals_and_offsets():
    runs = [
        symgen.Record(FAMILY.record(np.arange(90) * dt, seed)[0] + 10 * seed, dt=dt)
        for seed, dt in enumerate([0.1, 0.1, 0.25])
    ]
    fit = FAMILY.model.fit(symgen.MDB(runs), start=START, criterion="ml")
    dense = sum(
        FAMILY.system(fit.params).loglike(run.t, run.y, offset=level) for run, level in zip(runs, fit.offsets)
    )
    assert fit.loglike == pytest.approx(dense, abs=1e-8)
    assert fit.offsets[:, 0] == pytest.approx([0, 10, 20], abs=0.5)


def test_unstable_plant_under_feedback():
    rng, plant = np.random.default_rng(0), oracle.input_driven([2], [1, -1.5], 0)
    Phi, _, step, _ = plant.step(DT)
    x, (u, y) = 0.0, np.zeros((2, 20_000))
    for k, (reference, noise) in enumerate(rng.normal(size=(len(u), 2))):
        y[k] = x + 0.1 * noise
        u[k] = reference - 3 * y[k]
        x = Phi[0, 0] * x + step[0, 0] * u[k] * plant.C[0, 0]
    fit = symgen.tf(poles=1, input=True, hold="zoh").fit(
        y, u=u, dt=DT, start={"c0": 1.5, "a0": -1, "R_d": 0.02}
    )
    for name, value in {"c0": 2, "a0": -1.5, "R_d": 0.01}.items():
        assert abs(fit.params[name] - value) < 3.5 * fit.stderr[name] < 0.1 * abs(value)


def test_white_noise_through_a_feedthrough_is_averaged():
    """(s + b)/(s + a) on white noise: the output holds the mean of the same noise that drives the state."""
    a, b, count = 2.0, 5.0, 40
    y = np.random.default_rng(0).normal(size=count) * 3
    state, mean = (b - a) ** 2 / (2 * a), (b - a) * (1 - np.exp(-a * DT)) / (a * DT)
    lags = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    cov = (state + mean) * np.exp(-a * DT * lags) + (mean + 1 / DT + 0.3) * np.eye(count)
    dense = (y @ np.linalg.solve(cov, y) + np.linalg.slogdet(2 * np.pi * cov)[1]) / 2
    found = symgen.tf("(s + b)/(s + a)").objective(y, dt=DT)({"a": a, "b": b, "Q": 1, "R_d": 0.3})
    assert found.value == pytest.approx(dense, abs=1e-9)


def test_a_failed_fit_carries_its_last_iterate(y):
    with pytest.raises(symgen.FitError, match="limit on iterations") as caught:
        FAMILY.model.fit(y, dt=DT, start=START, max_iter=1, criterion="ml")
    assert pickle.loads(pickle.dumps(caught.value)).last["a0"] == pytest.approx(9, rel=0.3)


def test_fits_and_objectives_pickle(y):
    fit, cost = FAMILY.model.fit(y, dt=DT, start=START), FAMILY.model.objective(y, dt=DT)
    fit_again, cost_again = pickle.loads(pickle.dumps((fit, cost)))
    assert fit_again.params == fit.params and np.array_equal(fit_again.predict().mean, fit.predict().mean)
    assert cost_again([fit.params[name] for name in cost.names]).value == pytest.approx(-fit.loglike)
    assert cost([1, -1, 1, 1, 0]).value == np.inf


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ([], {}, "empty"),
        ([np.nan] * 50, {}, "every sample is missing"),
        ([3.0] * 50, {}, "constant"),
        ([1.0, 2, np.inf] * 20, {}, "y[2] is infinite"),
        ([1e200, -1e200] * 20, {}, "too large"),
        ([1.0, 2, 4], {}, "too short"),
        (np.eye(50, 2), {}, "has 1 output(s) but the record has 2"),
        (np.arange(50.0), {"u": np.arange(50.0)}, "input=True"),
        (np.arange(50.0), {"start": {"a00": 1}}, "did you mean 'a0'"),
        (np.arange(50.0), {"start": {"a0": -1}}, "outside its bounds"),
        (np.arange(50.0), {"fixed": {"R_d": "low"}}, "must be a number"),
        (np.arange(50.0), {"criterion": "mle"}, "did you mean 'ml'"),
        (np.arange(50.0), {"optimiser": "newton"}, "did you mean 'optimizer'"),
    ],
)
def test_bad_data_or_options(data, options, words):
    with pytest.raises(symgen.SymgenError) as caught:
        FAMILY.model.fit(data, dt=DT, **options)
    assert words in str(caught.value) and isinstance(caught.value, ValueError)


def test_an_input_that_never_moves(y):
    with pytest.raises(symgen.IdentifiabilityError, match="input u never moves"):
        symgen.load("first_order_delay").fit(y, u=np.ones(len(y)), dt=DT)
