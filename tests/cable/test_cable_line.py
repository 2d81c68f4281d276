"""Cables with known elements, against scikit-rf and circuit analysis."""

import numpy as np
import pytest

import symgen
from symgen import cable

F = np.geomspace(1e2, 3e7, 40)


@pytest.mark.parametrize("name", ["26awg", "24 AWG"])
def test_lines_agree_with_scikit_rf(name):
    skrf = pytest.importorskip("skrf")
    line = cable.standard(name)
    medium = skrf.media.DistributedCircuit(skrf.Frequency.from_f(F, unit="Hz"), **line.elements(F)._asdict())
    errors = [line.gamma(F) / medium.gamma - 1, line.impedance(F) / medium.z0 - 1]
    for length in (1.0, 300.0):
        piece = medium.line(length, "m")
        errors.append(line.transfer(F, length) / np.exp(-medium.gamma * length) - 1)
        errors.append(line.transfer(F, length, medium.z0, medium.z0) / np.exp(-medium.gamma * length) - 1)
        (A, B), (C, D) = piece.a.transpose(1, 2, 0)
        for source, load in [(100, 100), (50 + 20j, 135 - 5j), (0, 600)]:
            expected = (source + load) / (A * load + B + source * (C * load + D))
            errors.append(line.transfer(F, length, source, load) / expected - 1)
        errors.append(line.transfer(F, length, 50, np.inf) * (A + 50 * C) - 1)
    assert np.abs(errors).max() < 1e-9


def test_standard_cables_have_their_published_values():
    assert cable.standard("26awg").attenuation([0.1e6, 1e6, 2e6]) == pytest.approx(
        [10.8, 25.4, 36.6], abs=0.05
    )
    assert cable.standard("24awg").elements(0) == pytest.approx(
        (0.17455888, 617.295e-9, 0, 50e-12), rel=1e-12
    )
    assert pytest.approx(548.132995e-9, rel=1e-12) == cable.standard("24awg").elements(553760.63).L


def test_lines_hold_at_dc_and_at_great_length():
    line = cable.standard("26awg")
    assert line.transfer(0, 1000, 100, 100) == pytest.approx(200 / 486.17578)
    assert line.impedance(0) == np.inf
    assert line.transfer(3e7, 1e5, 100, 100) == 0


def test_a_section_obeys_kirchhoff():
    section, s = cable.Section(R=2.8, L=6e-6, G=1e-4, C=5e-10), 2j * np.pi * F
    shunt = 1 / (1e-4 + 5e-10 * s + 1 / 120)
    assert section.transfer(F, 50, 120) == pytest.approx(shunt / (50 + 2.8 + 6e-6 * s + shunt), rel=1e-12)
    c = section.coefficients
    assert section.transfer(F) == pytest.approx(c["c0"] / (s**2 + c["a1"] * s + c["a0"]), rel=1e-12)
    assert np.linalg.det(section.two_port(F)) == pytest.approx(1)
    assert cable.Cable(0.28, 6e-7, 1e-5, 5e-11).section(10).coefficients == pytest.approx(c)


def test_excitations():
    u = cable.multisine(64, tones=[3, 7, 20], repeats=2, rms=2, seed=1)
    spectrum = np.abs(np.fft.rfft(u[:64]))
    assert np.flatnonzero(spectrum > 1e-9).tolist() == [3, 7, 20] and np.ptp(spectrum[[3, 7, 20]]) < 1e-9
    assert (u[:64] == u[64:]).all() and u.std() == pytest.approx(2)
    assert cable.white_noise(10_000, rms=3, seed=0).std() == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cable.standard("26"), "26awg"),
        (lambda: cable.standard("26awg").gamma(-1), "f must be"),
        (lambda: cable.standard("26awg").transfer(1e6, 0), "length must be positive"),
        (lambda: cable.standard("26awg").transfer(1e6, 10, 0, 0), "sum is not zero"),
        (lambda: cable.standard("26awg").transfer(1e6, 10, "100 ohm", 100), "impedances"),
        (lambda: cable.Cable(-1, 1, 0, 1), "R must be"),
        (lambda: cable.Section(1, 0, 0, 1), "L must be"),
        (lambda: cable.multisine(64, tones=[32]), "from 1 to 31"),
        (lambda: cable.ladder(21), "from 1 to 20"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(symgen.SpecError, match=message):
        call()
