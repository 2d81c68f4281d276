"""Standard errors match the scatter of repeated fits, and bounds are marked."""

import math

import numpy as np
import pytest
from families import FAMILIES
from scipy.linalg import toeplitz
from scipy.signal import lfilter

import symgen
from symgen.inference import scores
from symgen.lti.series import autoregression

LAG, SECOND, MOTOR = (FAMILIES[name] for name in ("delay_of_2.4_samples", "second_order", "dc_motor"))
PLANT = ("K", "tau", "L")


def fitted(family, *data, **options):
    return family.model.fit(*data, **{"start": family.theta, "threads": 1} | family.options | options)


def drift(pole, shape, seed):
    """A stationary first-order disturbance of unit variance."""
    white = np.random.default_rng(seed).normal(size=(shape[0] + 500, *shape[1:]))
    return lfilter([math.sqrt(1 - pole**2)], [1, -pole], white, axis=0)[500:]


def excitation(samples):
    return np.repeat(np.random.default_rng(0).normal(size=samples // 4), 4)


def response(family, u):
    return family.system().response(np.arange(len(u)) * family.dt, u)


def assert_calibrated(fits, truth):
    """With 300 fits, the root mean square of a z score is 1 within 0.04; this allows four times that."""
    assert len(fits) == 300
    for name, value in truth.items():
        z = np.array([(fit.params[name] - value) / fit.stderr[name] for fit in fits])
        assert math.sqrt(np.mean(z**2)) == pytest.approx(1, abs=0.16), name


@pytest.fixture(scope="module")
def noise_records():
    """Stretches of one long record, as that is quicker to simulate."""
    return np.split(SECOND.record(np.arange(300 * 1500) * SECOND.dt)[0], 300)


@pytest.mark.parametrize("options", [{}, {"criterion": "ml"}, {"windows": "blocks"}, {"horizon": 8}], ids=str)
def test_errors_match_the_scatter(noise_records, options):
    fits = [fitted(SECOND, y, dt=SECOND.dt, **options) for y in noise_records]
    assert_calibrated(fits, SECOND.theta | {"wn": 3, "zeta": 0.8 / 6, "y_offset": 0})


def test_ipi_on_one_complete_run_and_one_with_gaps(noise_records):
    fits = []
    for y in noise_records:
        second = np.where(np.arange(600)[:, None] % 7, y[900:], np.nan)
        runs = [symgen.Record(part, dt=SECOND.dt) for part in (y[:800], second)]
        fits.append(fitted(SECOND, runs, criterion="ipi"))
    assert_calibrated(fits, SECOND.theta)


def test_ipi_with_two_outputs():
    family = FAMILIES["shared_factor_and_velocity"]
    records = np.split(family.record(np.arange(300 * 1000) * family.dt)[0], 300)
    fits = [fitted(family, y, dt=family.dt, horizon=3) for y in records]
    assert any(fit.on_bound == ["R2"] for fit in fits)  # where it has no error to judge
    assert_calibrated(fits, {name: value for name, value in family.theta.items() if name != "R2"})


@pytest.mark.parametrize("case", ["plain", "step", "gaps", "windows"])
def test_a_coloured_disturbance_with_no_term_for_it(case):
    u = (np.arange(1000) > 250) * 1.0 if case == "step" else excitation(1000)
    clean, fits = response(LAG, u), []
    for seed in range(300):
        y = clean + 0.02 * drift(0.85, clean.shape, seed)
        if case == "gaps":
            y[np.random.default_rng(seed).random(len(y)) < 0.3] = np.nan
        fits.append(fitted(LAG, y, u, dt=LAG.dt, horizon=4 if case == "windows" else None))
    assert_calibrated(fits, {name: LAG.theta[name] for name in PLANT} | {"y_offset": 0})
    assert all("standard errors allow for it" in " ".join(fit.notes) for fit in fits)


def test_white_noise_that_two_outputs_share():
    u = excitation(600)
    clean, fits = response(MOTOR, u), []
    for seed in range(300):
        noise = np.random.default_rng(seed).normal(size=(600, 3)) @ [[0.9, 0.9], [0.4, 0], [0, 0.4]]
        fits.append(fitted(MOTOR, clean + noise * [3e-3, 0.1], u, dt=MOTOR.dt))
    assert_calibrated(fits, {name: MOTOR.theta[name] for name in "RLKJb"})


def test_coloured_errors_against_dense_algebra():
    """(J'J)^-1 J' Sigma J (J'J)^-1, with the true Sigma and J from differences of the oracle's response."""
    u, t = excitation(2000), np.arange(2000) * LAG.dt
    clean = response(LAG, u)
    moved = (LAG.system(LAG.theta | {name: LAG.theta[name] + 1e-6}).response(t, u) for name in PLANT)
    J = np.column_stack([*((y - clean) / 1e-6 for y in moved), t * 0 + 1, np.exp(-t / LAG.theta["tau"])])
    solver = np.linalg.pinv(J)
    expected = 0.02 * np.sqrt(np.diag(solver @ toeplitz(0.9 ** np.arange(2000)) @ solver.T))
    fits = [fitted(LAG, clean + 0.02 * drift(0.9, clean.shape, seed), u, dt=LAG.dt) for seed in range(40)]
    found = np.mean([[fit.stderr[name] for name in (*PLANT, "y_offset")] for fit in fits], axis=0)
    # An offset rests on 10 degrees of freedom, so Student's t raises its error by 14%.
    assert found == pytest.approx(expected[:4] * [1, 1, 1, 1.14], rel=0.08)


def test_white_residuals_keep_the_plain_errors():
    u = excitation(1000)
    clean = response(LAG, u)
    fits = [fitted(LAG, clean + 0.02 * drift(0, clean.shape, seed), u, dt=LAG.dt) for seed in range(300)]
    assert sum(bool(fit.notes) for fit in fits) <= 12
    assert_calibrated(fits, {name: LAG.theta[name] for name in PLANT})


def test_coloured_errors_do_not_depend_on_units():
    u = excitation(1000)
    y = response(LAG, u) + 0.02 * drift(0.9, (1000, 1), 0)
    units = {"K": 1e-15, "tau": 1e-6, "L": 1e-6, "R_d": 1e-18}
    start = {name: LAG.theta[name] * unit for name, unit in units.items()}
    plain = fitted(LAG, y, u, dt=LAG.dt)
    scaled = LAG.model.fit(y * 1e-9, u * 1e6, dt=LAG.dt * 1e-6, start=start, hold="zoh")
    for name, unit in units.items():
        assert scaled.stderr[name] / unit == pytest.approx(plain.stderr[name], rel=1e-3)


@pytest.mark.parametrize("late", [False, True])
def test_the_head_of_a_long_record_stands_for_all_of_it(monkeypatch, late):
    """If the input moves only after the head, the errors may be too large but not too small."""
    u = excitation(100_000) * (np.arange(100_000) > 60_000 * late)
    record = LAG.model.simulate(LAG.theta | {"R_d": 1e-12}, u=u, dt=LAG.dt, seed=0)
    record.y += 0.02 * drift(0.8, record.y.shape, 0)
    short = fitted(LAG, record)
    monkeypatch.setattr(scores, "SAMPLE", len(u))
    full = fitted(LAG, record)
    for name in PLANT:
        assert 0.9 < short.stderr[name] / full.stderr[name] < (4 if late else 1.1), name
    assert 0.5 < short.stderr["y_offset"] / full.stderr["y_offset"] < 2  # each has 10 degrees of freedom


def test_ipi_from_the_head_of_a_long_record(monkeypatch, noise_records):
    y = np.concatenate(noise_records[:100])
    short = fitted(SECOND, y, dt=SECOND.dt, windows="blocks")
    monkeypatch.setattr(scores, "SAMPLE", len(y))
    assert short.stderr == pytest.approx(fitted(SECOND, y, dt=SECOND.dt, windows="blocks").stderr, rel=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_equal_time_constants_are_neither_a_ridge_nor_a_bound(seed):
    family = FAMILIES["equal_time_constants"]
    fit = fitted(family, *family.record(np.arange(1000) * family.dt, seed), dt=family.dt)
    assert not fit.on_bound
    assert 0.002 < fit.stderr["K"] < 0.008
    for name in ("tau1", "tau2"):  # their mean alone is known to 0.002
        assert fit.stderr[name] > 0.01
        assert abs(fit.params[name] - 0.5) < 4 * fit.stderr[name]


def test_a_parameter_hard_against_its_bound_is_marked_and_counts_as_fixed():
    data = LAG.record(np.arange(1000) * LAG.dt)
    start = LAG.theta | {"tau": 0.58}
    bound, fixed = (
        LAG.model.fit(*data, dt=LAG.dt, start=start, hold="zoh", **option)
        for option in ({"bounds": {"tau": (0, 0.595)}}, {"fixed": {"tau": 0.595}})
    )
    assert bound.on_bound == ["tau"]
    assert math.isnan(bound.stderr["tau"]) and math.isnan(bound.stderr["corner"])
    assert bound.stderr["K"] == pytest.approx(fixed.stderr["K"], rel=1e-3)


def test_a_parameter_on_its_bound_by_chance_still_widens_the_others():
    data = LAG.record(np.arange(1000) * LAG.dt)
    free = fitted(LAG, *data, dt=LAG.dt)
    bounds = {"tau": (0, free.params["tau"] - free.stderr["tau"])}
    bound = fitted(LAG, *data, dt=LAG.dt, bounds=bounds, start=LAG.theta | {"tau": 0.58})
    assert bound.on_bound == ["tau"]
    assert bound.stderr["K"] == pytest.approx(free.stderr["K"], rel=0.02)


def test_a_noise_gain_that_vanishes_is_on_its_bound():
    family = FAMILIES["inertial_noise"]
    fit = fitted(family, family.record(np.arange(1000) * family.dt, 4)[0], dt=family.dt)
    assert fit.on_bound == ["K"]
    assert math.isnan(fit.stderr["K"])
    # The random walk that the data still allow would dominate at long times.
    assert fit.profile("allan_100s")[1] > 0.9 * fit.profile("K")[1] * math.sqrt(100 / 3)


@pytest.mark.parametrize("share", [0.02, 0.1, 0.4])
def test_a_band_limited_record_has_finite_errors(share):
    rng, n = np.random.default_rng(0), 8192
    f = np.fft.rfftfreq(n)
    U, E = (np.exp(2j * np.pi * rng.random(len(f))) * (f > 0) * (f < share / 2) for _ in range(2))
    Y = U * 2 / (1 + 2j * np.pi * f * 5 / share) + 0.05 * E
    model = symgen.tf("K/(tau*s + 1)", input=True, hold="foh")
    with np.errstate(all="raise", under="ignore"):
        fit = model.fit(np.fft.irfft(Y), u=np.fft.irfft(U), dt=1)
    assert abs(fit.params["K"] - 2) < 4 * fit.stderr["K"] < 0.5
    assert abs(np.fft.rfft(autoregression(np.fft.irfft(E), 24, 4)[-1], n)).min() > 1e-10
