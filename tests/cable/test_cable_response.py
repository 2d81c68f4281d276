"""From a measured response to a line's elements."""

import cable_simulations as sim
import numpy as np
import pytest
from click.testing import CliRunner

import symgen
from symgen import cable
from symgen.cli import main

F, AT = np.geomspace(1e4, 1e8, 301), np.array([1e6, 1e7, 5e7])
LIMITS = {"R": 0.02, "L": 1e-3, "G": 0.15, "C": 1e-3}


def two_port(length, seed=0, f=F, **options):
    return symgen.FrequencyResponse(f, sim.scattering(f, length, seed, **options))


def open_end(length, seed=0):
    noise = 0.002 * np.random.default_rng(seed).standard_normal((len(F), 2)) @ [1, 1j]
    return (1 + noise) / np.cosh(length * sim.wire_gamma(F))


@pytest.mark.parametrize("length", [10, 30])
def test_a_two_port_gives_all_four_elements_with_honest_errors(length):
    lines = [cable.fit_line(two_port(length, seed), length, reference=50) for seed in range(5)]
    results, scores = [line.elements(AT) for line in lines], []
    for name, truth in sim.wire_elements(AT).items():
        assert results[0][name].value == pytest.approx(truth, rel=LIMITS[name], abs=0)
        scores += [1.96 * (r[name].value - truth) / (r[name].high - r[name].value) for r in results]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.4
    assert lines[0].impedance(AT).value == pytest.approx(np.sqrt(np.divide(*sim.wire_pair(AT))), rel=1e-3)


def test_a_sweep_that_starts_many_turns_up():
    f = np.linspace(5e7, 1e8, 201)
    line = cable.fit_line(two_port(30, f=f), 30, reference=50)
    assert line.gamma(7e7).value == pytest.approx(sim.wire_gamma(7e7), rel=1e-4)


def test_exact_and_incomplete_s_parameters():
    S = sim.scattering(F, 30, 0, noise=0)
    S[:, :, 1] = S[100] = np.nan
    elements = cable.fit_line(symgen.FrequencyResponse(F, S), 30, reference=50).elements(AT)
    for name, truth in sim.wire_elements(AT).items():
        assert elements[name].value == pytest.approx(truth, rel=LIMITS[name] / 4, abs=0)


@pytest.mark.parametrize("stated", [False, True])
def test_an_open_end_gives_the_rest_from_c_and_g(stated):
    H, truth = open_end(30), sim.wire_elements(AT)
    line = cable.fit_line(symgen.FrequencyResponse(F, H, abs(H) if stated else None), 30)
    for name, result in line.elements(AT, C=truth["C"], G=truth["G"]).items():
        assert result.value == pytest.approx(truth[name], rel=0.01, abs=0)
    with pytest.raises(symgen.IdentifiabilityError, match="one of R, L and C"):
        line.elements(AT)


def run(*words):
    return CliRunner().invoke(main, ["cable", *map(str, words)])


def test_the_command_reads_touchstone_and_its_reference(tmp_path):
    pytest.importorskip("skrf")
    S, path = sim.scattering(F, 10, 0, ohms=100).reshape(-1, 4), tmp_path / "pair.s2p"
    np.savetxt(path, np.column_stack([F, S.view(float)]), header="Hz S RI R 100")
    header, row = run(path, "--length", 10, "--at", 1e7).output.splitlines()
    cells = {name.split(" (")[0]: float(cell) for name, cell in zip(header.split(","), row.split(","))}
    for name, truth in sim.wire_elements(1e7).items():
        assert cells[name] == pytest.approx(truth, rel=LIMITS[name], abs=0)
    assert cable.fit_line(path, 10).attenuation(1e7).value == pytest.approx(cells["loss"], rel=1e-5)
    alone = run(path, "--length", 10, "--y", 2, "--u", 1)
    assert alone.exit_code == 2 and "all four S parameters" in alone.output


def test_the_command_reads_a_table(tmp_path):
    H, path = open_end(30), tmp_path / "open.csv"
    np.savetxt(path, np.c_[F, H.real, H.imag], delimiter=",", header="Frequency (Hz),Real,Imag", comments="")
    assert "give --capacitance" in run(path, "--length", 30).output
    assert "L (H/m)" in run(path, "--length", 30, "--capacitance", 5e-11).output


def test_bad_responses_are_named():
    response = symgen.FrequencyResponse(F, open_end(30))
    noise = symgen.FrequencyResponse(F, np.random.default_rng(0).standard_normal((len(F), 2)) @ [1, 1j])
    for data, options, error, words in [
        (two_port(10), {}, symgen.DataError, "reference="),
        (two_port(10), {"reference": -1}, symgen.SpecError, "positive"),
        (response, {"reference": 50}, symgen.SpecError, "two-port"),
        (response, {"symbol": 64}, symgen.SpecError, "records in time"),
        (symgen.Spectrum(F, F), {}, symgen.DataError, "no phase"),
        (response.within((1e6, 1.1e6)), {}, symgen.FitError, "8 excited tones"),
        (noise, {}, symgen.FitError, "out of the noise"),
    ]:
        with pytest.raises(error, match=words):
            cable.fit_line(data, 30, **options)
