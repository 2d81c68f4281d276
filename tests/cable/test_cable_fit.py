"""From recordings to a line or a precoder."""

import runpy

import cable_simulations as sim
import numpy as np
import pytest
from places import ROOT
from scipy import signal

import symgen
from symgen import cable

F, LUMPED = sim.F, sim.gamma_of(sim.F, *sim.SECTION)
TONES = sim.SPACING * np.arange(513)


def near(result, truth, widths=2):
    """Within twice the 95% band, which is about four standard errors."""
    return all(
        (np.abs(part(result.value - truth)) <= widths * part(result.high - result.value)).all()
        for part in (np.real, np.imag)
    )


@pytest.fixture(scope="module")
def section():
    return symgen.load("cable_section_input").fit(sim.section_record(True, 0))


@pytest.mark.parametrize("name", sim.BOUNDS)
def test_lumped_attenuation_is_near_the_bound_and_covered(name):
    model, truth = symgen.load(name), sim.DB_PER_KM * LUMPED.real
    fits = (model.fit(sim.section_record(bool(model.spec.inputs), seed)) for seed in range(50))
    results = [cable.from_fit(fit, 10, "lumped").attenuation(F) for fit in fits]
    rms = np.sqrt(np.mean([(result.value - truth) ** 2 for result in results], axis=0))
    assert (rms < 1.3 * np.array(sim.BOUNDS[name])).all()
    assert (sim.coverage(results, truth) >= 0.86).all()  # three standard errors below 95%
    half = np.mean([result.high - result.value for result in results], axis=0)
    assert half == pytest.approx(1.96 * np.array(sim.BOUNDS[name]), rel=0.15)


def test_one_known_element_gives_the_others(section):
    line, (R, L, G, C) = cable.from_fit(section, 10, "lumped"), sim.SECTION
    truth = cable.Cable(R, L, G, C)
    assert near(line.gamma(F), LUMPED) and line.gamma(0).value == 0
    for known in ({"R": R}, {"L": L}, {"C": C}, {"C": C, "G": G}):
        elements = line.elements(F, **known)
        assert [elements[name].value[1] for name in "RLC"] == pytest.approx([R, L, C], rel=2e-3)
        assert line.impedance(F, **known).value == pytest.approx(truth.impedance(F), rel=2e-3)
    assert near(line.impedance(F, C=C, G=G), truth.impedance(F))
    for ends, known in [((), {}), ((0, np.inf), {}), ((100, 135), {"C": C})]:
        H, expected = line.transfer(F, 500, *ends, **known), np.abs(truth.transfer(F, 500, *ends))
        assert near(cable.Banded(*np.abs(H)), expected) and (np.abs(H.low) < np.abs(H.value)).all()
    for call in (line.impedance, line.elements, lambda f: line.transfer(f, 500, 100, 100)):
        with pytest.raises(symgen.IdentifiabilityError, match="one of R, L and C"):
            call(F)
    with pytest.raises(symgen.SpecError, match="just one"):
        line.elements(F, R=R, C=C)


def test_a_free_gain_is_tied_afterwards():
    record = sim.section_record(False, 0)
    tied, free = (
        cable.from_fit(symgen.load(name).fit(record), 10, "lumped").attenuation(F)
        for name in ("cable_section", "second_order")
    )
    assert np.array(free) == pytest.approx(np.array(tied), rel=1e-3)


def test_a_ladder_gives_its_line():
    model, (R, L, _, C) = symgen.load("cable_ladder"), sim.SECTION
    assert model.spec.equations == cable.ladder(4).spec.equations
    step = np.eye(4) - np.eye(4, k=-1)  # currents, then voltages, in units where wn = 1
    wn = 1 / (10 * np.sqrt(L * C))
    A = np.block([[-R / L / wn * np.eye(4), -step], [step.T, np.zeros((4, 4))]])
    u, rng = np.random.default_rng(0).standard_normal(5000), np.random.default_rng(1)
    y = signal.lsim((A, np.eye(8, 1), np.eye(8)[-1:], [[0]]), u, 0.5 * np.arange(5000), interp=False)[1]
    fit = model.fit(sim.noisy(y, 30, rng), u, dt=0.5 / wn)
    result = cable.from_fit(fit, 40, "lumped").gamma(F)
    assert near(result, LUMPED) and result.value == pytest.approx(LUMPED, rel=1e-3)


@pytest.mark.parametrize(("length", "snr", "periodic"), [(10, 70, True), (100, 40, False), (1000, 40, True)])
def test_a_real_piece_within_three_percent(length, snr, periodic):
    line = cable.fit_line(sim.piece_record(length, 0, snr, periodic), length)
    assert line.attenuation(F).value == pytest.approx([10.8, 25.4, 36.6], rel=0.03)
    assert near(line.gamma(F), sim.awg26(F))
    assert line.supports([0, 1e6, 2.3e6]).tolist() == [False, True, False]
    with pytest.raises(symgen.DataError, match=r"no value at 3e\+06 Hz"):
        line.transfer([1e6, 3e6], 100)


@pytest.mark.parametrize(("length", "limits"), [(10, [0.04, 1e-3, 1e-3]), (30, [5e-3, 1e-3, 1e-3])])
def test_short_pieces_of_real_wire(length, limits):
    f = np.array([1e6, 5e6, 2e7])
    records = (sim.piece_record(length, k, rate=64e6, n=2**15, gamma=sim.wire_gamma) for k in range(3))
    for line in (cable.fit_line(record, length) for record in records):
        assert (abs(line.gamma(f).value.real / sim.wire_gamma(f).real - 1) < limits).all()
        assert near(line.gamma(f), sim.wire_gamma(f))


def narrow_record(tones, length=10, rate=64e6):
    u = cable.multisine(2**16, tones, seed=0)
    y = np.fft.irfft(np.fft.rfft(u) / np.cosh(length * sim.awg26(np.fft.rfftfreq(len(u), 1 / rate))))
    return symgen.Record(sim.noisy(y, 60, np.random.default_rng(0)), u, dt=1 / rate)


def test_no_value_between_two_bands_or_under_the_noise():
    line = cable.fit_line(narrow_record([*range(90, 115), *range(1900, 2200)], 100), 100)
    assert line.supports([5e4, 1e5, 1.3e5, 1e6, 1.7e6, 2e6]).tolist() == [
        False,
        True,
        False,
        False,
        False,
        True,
    ]
    line = cable.fit_line(sim.piece_record(4000, 0), 4000)
    assert line.supports([1e5, 2e6]).tolist() == [True, False]
    f = np.geomspace(*line.band, 100)
    f = f[line.supports(f)]
    assert line.gamma(f).value == pytest.approx(sim.awg26(f), rel=0.03)


def test_a_section_fit_of_a_real_piece_holds_in_its_band_only():
    fit = symgen.load("cable_section_input").fit(narrow_record(range(800, 1250)), hold="foh")
    line, truth = cable.from_fit(fit, 10, "distributed"), sim.DB_PER_KM * sim.awg26(1e6).real
    f = np.linspace(0.5e6, 1.5e6, 101)
    assert 0 < line.supports(f).sum() < 40
    f = f[line.supports(f)]
    assert line.attenuation(f).value == pytest.approx(sim.DB_PER_KM * sim.awg26(f).real, rel=0.03)
    stated = cable.from_fit(fit, 10, "distributed", band=(0.9e6, 1.1e6))
    assert stated.attenuation(1e6).value == pytest.approx(truth, rel=0.03) and not stated.supports(2e6)
    assert cable.from_fit(fit, 10, "lumped").attenuation(1e6).value == pytest.approx(truth / 2**0.5, rel=0.05)


def test_the_precoder_beats_per_tone_least_squares_by_10_db():
    _, theirs, ours = sim.binder_figures(*sim.binder_records(0), symbol=sim.SYMBOL)
    assert ours < theirs - 10


def test_a_binder_with_an_echo_a_silent_path_and_a_cyclic_prefix():
    rng, f = np.random.default_rng(0), TONES[:, None, None]
    echo = 1 + 0.3 * np.exp(-2j * np.pi * f * 8e-6)
    H = np.exp(-300 * sim.awg26(f)) * (np.eye(2) - 1j * f * echo * np.array([[0, 3e-8], [0, 0]]))
    records = []
    for line in range(2):
        u = np.zeros((4, 1024, 2))
        u[..., line] = [cable.multisine(1024, seed=rng) for _ in range(4)]
        y = np.fft.irfft(np.fft.rfft(u[..., line])[..., None] * H[..., line], axis=1)
        y, u = (np.concatenate([x[:, -40:], x], axis=1).reshape(-1, 2) for x in (y, u))
        records.append(symgen.Record(y * (1 + 1e-3 * rng.standard_normal(y.shape)), u, dt=1 / TONES[-1] / 2))
    binder = cable.fit_binder(records, symbol=1024, prefix=40)
    assert binder.channels[1][0] is None and binder.response(TONES).shape == (513, 2, 2)
    assert np.abs(binder.response(TONES[1:-1]) - H[1:-1]).max() < 2e-3
    assert cable.residual_crosstalk(H[1:-1], binder.precoder(TONES[1:-1])).max() < 1e-6
    with pytest.raises(symgen.DataError, match="not 3e"):
        binder.precoder(3e6)
    with pytest.raises(symgen.DataError, match="must excite line 1 and no other"):
        cable.fit_binder(records[::-1])


def test_the_precoder_leaves_the_direct_channels():
    H = np.random.default_rng(0).standard_normal((5, 3, 3, 2)) @ [1, 1j]
    assert H @ cable.precoder(H) == pytest.approx(H * np.eye(3))
    assert cable.residual_crosstalk([[2, 1], [0, 1]]).tolist() == [0.25, 0]
    with pytest.raises(symgen.DataError, match=r"H\[1\] is singular"):
        cable.precoder([np.eye(2), np.ones((2, 2))])


def test_bad_recordings_are_named(section):
    y, u = np.random.default_rng(0).standard_normal((2, 500))
    for record, message in [
        (symgen.Record(y, dt=1e-7), "no measured input.*neither phase nor sign"),
        (symgen.Record(y, np.ones(500), dt=1e-7), "never moves"),
        (symgen.Record(np.append(y[1:], np.nan), u, dt=1e-7), "sample 499"),
        (symgen.Record(y, u, t=np.cumsum(y**2)), "evenly sampled"),
        (symgen.Record(np.column_stack([y, y]), u, dt=1e-7), "output"),
        (y, "must be a symgen.Record"),
    ]:
        for call in (lambda record: cable.fit_line(record, 10), lambda record: cable.fit_binder([record])):
            with pytest.raises(symgen.DataError, match=message):
                call(record)
    for output in (y, 0 * y):
        with pytest.raises(symgen.FitError, match="no band shows the line"):
            cable.fit_line(symgen.Record(output, u, dt=1e-7), 10)
    with pytest.raises(symgen.SpecError, match="distributed"):
        cable.from_fit(section, 10, "real")
    with pytest.raises(symgen.SpecError, match="give band="):
        cable.from_fit(symgen.load("cable_section").fit(sim.section_record(False, 0)), 10, "distributed")


@pytest.mark.parametrize("name", ["cable_attenuation", "cable_precoder"])
def test_the_examples_run(name, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"))
    assert (tmp_path / f"{name}.png").stat().st_size
