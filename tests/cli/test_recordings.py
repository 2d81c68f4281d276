"""Fourteen real recordings, fitted from the command line with no start and no editing.

Each reference value was published or computed with other tools. Where symgen differs, the test says why.
"""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from symgen.cli import main

TWO_HEATERS = """
outputs = ["T1", "T2"]

[inputs]
Q1 = { hold = "zoh" }
Q2 = { hold = "zoh" }

[equations]
mass1 = "(b1*Q1 + k*mass2) / (s + a + k)"
mass2 = "(b2*Q2 + k*mass1) / (s + a + k)"
T1 = "mass1 / (tau*s + 1) + v1"
T2 = "mass2 / (tau*s + 1) + v2"

[noise]
v1 = { variance = "R" }
v2 = { variance = "R" }

[parameters]
a = { min = 0 }
k = { min = 0 }
b1 = {}
b2 = {}
tau = { min = 0 }
R = { min = 0 }

[derived]
gain1 = "b1*(a + k) / (a*(a + 2*k))"
gain2 = "b2*(a + k) / (a*(a + 2*k))"
"""


@pytest.fixture
def fit(shared):
    def run(model, file, options):
        arguments = ["fit", model, str(shared / "data" / file), *options.split(), "--threads", "1", "--json"]
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


def check(result, rel, **expected):
    assert {name: result["params"][name] for name in expected} == pytest.approx(expected, rel=rel)


def poles(result):
    return np.array([complex(*pole) for pole in result["poles"] if pole[1] >= 0])


def modes(result):
    """Frequencies in Hz, and damping in percent."""
    return abs(poles(result)) / (2 * np.pi), -100 * poles(result).real / abs(poles(result))


def findings(result):
    return {entry["code"] for entry in result["diagnostics"]}


@pytest.mark.parametrize(
    ("options", "loglike", "expected"),
    [
        ("--zeros 1 --from 1749 --to 1924", -730.98, {"a1": 0.327, "a0": 0.357, "c1": 10.02, "c0": 15.52}),
        ("--zeros 0 --from 1749 --to 1924", -738.39, {"a1": 0.790, "a0": 0.500, "c0": 30.65}),
        ("--zeros 1", -1305.14, {"a1": 0.281, "a0": 0.335, "c1": 10.45, "c0": 16.40}),
    ],
)
def test_sunspots(fit, options, loglike, expected):
    result = fit("tf", "sunspots_yearly.csv", f"--t 1 --y 2 --poles 2 --criterion ml --fix R_d=0 {options}")
    assert result["loglike"] == pytest.approx(loglike, abs=0.006)
    check(result, 2e-3, **expected)


def test_laser_trap(fit):
    result = fit("first_order", "laser_trap_bead.txt", "--y 1 --dt 2e-4")
    assert result["samples"] == 25000
    check(result, 0.01, corner=84)


def test_quasar(fit):
    result = fit("first_order", "quasar_s82_1627677.dat", "--t 7 --y 8 --yerr 9 --fix R_d=0")
    assert (result["samples"], result["loglike"]) == (68, pytest.approx(121.462, abs=1e-3))
    check(result, 0.005, tau=669, c0=0.0090, y_offset=19.727)


def test_pendulum(fit):
    """The damping falls with the amplitude. The reference fits one decay to the whole swing, which gives 237 s;
    here process noise absorbs the drift, so the early, large swings count for more and give 190 s."""
    whole, end = (
        fit("oscillator", "pendulum_phyphox.csv", f"--t 1 --y 2 --from {t} --to 300") for t in (10, 250)
    )
    assert whole["initial"] == end["initial"] == "estimate"
    check(whole, 5e-4, frequency=0.6272)
    check(end, 1e-4, frequency=0.6278)
    assert -1 / poles(whole)[0].real == pytest.approx(237, rel=0.25)
    assert -1 / poles(end)[0].real == pytest.approx(500, rel=0.03)


def test_ambient_vibration(fit):
    """Eight modes lie below the Nyquist frequency. Of the three sensors, velocity has the best likelihood. The
    dampings have errors of about a tenth."""
    result = fit("modal", "ambient_12ch.txt", "--modes 8 --sensor velocity --t 1 --y 2 --y 3 --y 4 --y 5")
    frequency, damping = modes(result)
    assert result["samples"] == 12000
    assert frequency[damping < 5][:3] == pytest.approx([0.921, 0.984, 1.300], rel=0.005)
    assert damping[damping < 5][:3] == pytest.approx([1.3, 0.9, 0.65], rel=0.25)
    assert "not_white" in findings(result)


def test_hair_dryer(fit):
    result = fit("second_order_delay", "hair_dryer.dat", "--u 1 --y 2 --dt 0.08")
    assert (result["samples"], result["holds"]) == (1000, {"u": "zoh"})
    check(result, 0.015, K=0.936, wn=5.41, zeta=1.06, L=0.158, R_d=0.093**2)


def test_gas_furnace(fit):
    """The reference is a discrete model with three numerator terms, which a second pole replaces here."""
    result = fit("tf", "gas_furnace.csv", "--u 1 --y 2 --dt 9 --poles 2 --delay --disturbance 2")
    assert result["samples"] == 296
    check(result, 0.02, gain=-3.17)
    assert 2 * 9 < result["params"]["L"] < 3 * 9  # the first response is at the third sample
    assert -1 / poles(result)[0].real == pytest.approx(15, rel=0.1)


def test_gas_furnace_with_no_orders(fit):
    """Box and Jenkins chose two poles, a delay and a disturbance of order 2."""
    result = fit("tf", "gas_furnace.csv", "--u 1 --y 2 --dt 9")
    (row,) = (row for row in result["candidates"] if row["chosen"])
    assert (row["poles"], row["zeros"], row["delay"], row["disturbance"]) == (2, 0, True, 2)


def test_silverbox(fit):
    """The real input is band-limited, and interpolating it linearly loses the 4% that the gain makes up."""
    options = "--u V1 --y V2 --dt 0.0016384 --from 66.682 --to 208.731 --poles 2"
    result = fit("tf", "silverbox_SNLS80mV.mat", options)
    assert (result["samples"], result["holds"]) == (86700, {"u": "foh"})
    check(result, 0.006, wn=2 * np.pi * 69.5, zeta=0.049, gain=1.02, R_d=6.8e-3**2)
    assert modes(result)[0] == pytest.approx([69.5], abs=0.05)


def test_lag_step(fit):
    result = fit("tf", "lag_step_rigol.csv", "--u CH1 --y CH2 --poles 1")
    assert result["samples"] == 1200
    check(result, 0.003, gain=1.788, tau=1.74e-3, R_d=0.067**2)


@pytest.mark.parametrize("model", ["K*exp(-L*s)", "first_order_delay"])
def test_line_pulse(fit, model):
    result = fit(model, "line_pulse_keysight.csv", "--u 1 --y 2")
    assert (result["samples"], result["holds"]) == (1000, {"u": "foh"})
    check(result, 0.002, L=84.5e-9)
    assert round(result["params"]["K"], 2) == 0.90
    assert result["params"].get("tau", 0) < 1e-9


def test_armadillo_house(fit):
    """The published model has no offset. Its log-likelihood of 331.06 has a prior on the initial state, which is
    maximised over here."""
    options = "--t Time --u T_ext --u P_hea --y T_int --to 415800 --no-offset"
    result = fit("building", "armadillo_house.csv", options)
    assert (result["samples"], result["holds"]["P_heat"]) == (232, "foh")
    published = {"Ro": (0.01759, 0.00093), "Ri": (0.001984, 0.000075), "sigma_v": (0.0343, 0.0023)}
    published |= {"Cw": (169.6 * 86400, 7.7 * 86400), "Ci": (18.95 * 86400, 0.77 * 86400)}
    for name, (value, error) in published.items():
        assert result["params"][name] == pytest.approx(value, abs=0.2 * error)
    check(result, 0.01, tau_slow=79.7 * 3600, tau_fast=0.81 * 3600)
    assert 331.06 < result["loglike"] < 334


def test_two_heaters(fit, tmp_path):
    """The reference has 195, 95 and 20 s and a residual of 0.62. This model also fits each sensor's offset and the
    initial state, and leaves less; the record is too short to fix the slow terms whatever the model."""
    (model := tmp_path / "heaters.toml").write_text(TWO_HEATERS)
    result = fit(str(model), "tclab_two_heaters.txt", "--t 1 --u 2 --u 3 --y 4 --y 5")
    assert result["samples"] == 201
    assert np.sqrt(result["params"]["R"]) < 0.62
    check(result, 0.1, tau=20, gain1=0.52, gain2=0.21)
    slow, middle = -1 / poles(result)[:2].real
    assert 95 < middle < slow < 195


def test_rlc_is_found_to_be_nonlinear(fit):
    whole = fit("tf", "rlc_step_waveforms.csv", "--t 1 --u 2 --y 3 --poles 2")
    tail = fit(
        "oscillator", "rlc_step_waveforms.csv", "--t 1 --y 3 --fix gain=0 --from 0.007595 --to 0.024272"
    )
    assert (whole["samples"], tail["samples"]) == (8192, 3100)
    check(whole, 0.012, wn=2 * np.pi * 175.5, zeta=0.31, gain=1.007, R_d=0.065**2)
    assert "not_white" in findings(whole)
    check(tail, 0.003, frequency=158.0, zeta=0.234)


def test_impact(fit):
    """The reference's weak pair at 235 and 237 Hz is left out: modes at 340 and 444 Hz explain more."""
    result = fit(
        "modal", "impact_test.lvm", "--modes 6 --sensor acceleration --u F --y m_1 --y m_2 --to 7.9995"
    )
    assert result["samples"] == 8192
    frequency, damping = modes(result)
    for hz, percent in (19.761, 0.26), (21.145, 0.22), (160.5, 0.46), (461.0, 0.5):
        nearest = abs(frequency - hz).argmin()
        assert frequency[nearest] == pytest.approx(hz, rel=1e-3)
        assert damping[nearest] == pytest.approx(percent, rel=0.1 if hz < 200 else 0.2)
