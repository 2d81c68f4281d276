"""Responses and spectra as analysers, potentiostats and simulators save them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from symgen import MDB, DataError, FrequencyResponse, Record, Spectrum, read
from symgen.mdb.reader import data_files

F = np.geomspace(10, 1e4, 25)
Z = 30 / (1 + 1j * F / 300) ** 3
RE, IM, ABS, DB = Z.real, Z.imag, abs(Z), 20 * np.log10(abs(Z))
RAD, DEG, UNWRAPPED = np.angle(Z), np.angle(Z, deg=True), np.degrees(np.unwrap(np.angle(Z)))
ROW, ONE = np.arange(25), np.ones(25)


def rows(*columns, form=","):
    """`form` is a delimiter, or a whole row with a {} for each column."""
    form = form if "{" in form else form.join(["{}"] * len(columns))
    return "".join(form.format(*row) + "\n" for row in zip(*(np.asarray(c).tolist() for c in columns)))


@pytest.fixture
def load(tmp_path):
    def load(text, name="a.csv", **options):
        (tmp_path / name).write_bytes(text.encode("latin-1" if "°" in text else "utf-8"))
        return read(tmp_path / name, **options)

    return load


def is_z(data, rtol=1e-12):
    assert_allclose(data.f, F, rtol=rtol)
    assert_allclose(data.H[:, 0, 0], Z, rtol=rtol)
    return True


TABLES = {
    "Frequency (Hz),Real,Imaginary": (F, RE, IM),
    "f_kHz,re,im": (F / 1e3, RE, IM),
    "Freq [MHz],S21 dB,S21 deg": (F / 1e6, DB, DEG),
    "freq_GHz,mag_dB,phase_rad": (F / 1e9, DB, RAD),
    "f (mHz),|Z|,arg(Z) [rad]": (F * 1e3, ABS, RAD),
    "omega (rad/s),Gain (V/V),Phase (°)": (2 * np.pi * F, ABS, UNWRAPPED),
    "w,Re(H),Im(H)": (2 * np.pi * F, RE, IM),
    "Index,Frequency (Hz),Z' (Ω),-Z'' (Ω),Z (Ω),-Phase (deg),Time (s)": (ROW, F, RE, -IM, ABS, -DEG, ROW),
    "Freq/Hz,Z'/ohm,Z\"/kohm": (F, RE, IM / 1e3),
    "Frequency (Hz),Impedance (Ohm),-Phase (°)": (F[::-1], ABS[::-1], -DEG[::-1]),
    "Frequency,Magnitude,Phase": (F, DB, DEG),
    "frequencyHz,gainDb,phaseDeg": (F, DB, DEG),
    "Frequency,Gain,Phase\nkHz,dB,deg": (F / 1e3, DB, DEG),
    "f (Hz),w (rad/s),Zreal,Zimag": (F, 2 * np.pi * F, RE, IM),
    "#, Frequency (Hz), Amplitude (Vpp), Gain (dB), Phase (°)": (ROW, F, ONE, DB, DEG),
    "#Sample rate: 1 MHz\n\nFrequency (Hz),Channel 1 Magnitude (dB),Channel 2 Magnitude (dB),"
    "Channel 2 Phase (deg)": (F, ROW / 99, DB, DEG),
    "Freq k Hz,Re(Z),Im(-Z)": (F / 1e3, RE, -IM),
    "frequency_rpm,mag (d B),phase lag (deg)": (F * 60, DB, -DEG),
    "Frequency (megahertz),re,im": (F / 1e6, RE, IM),
    "f,H": (F, Z),
}


@pytest.mark.parametrize("heading", TABLES)
def test_headings(load, heading):
    assert is_z(load(f"{heading}\n{rows(*TABLES[heading])}"))


FILES = {
    "gamry.DTA": "EXPLAIN\nTAG\tEISPOT\nFREQINIT\tQUANT\t1E5\tInitial Freq. (Hz)\nOCVCURVE\tTABLE\t600\n"
    + "\tPt\tT\tVf\n\t#\ts\tV\n"
    + "\t0\t0.25\t0.1\n" * 600
    + "ZCURVE\tTABLE\n\tPt\tTime\tFreq\tZreal\tZimag\tZsig\tZmod\tZphz\n\t#\ts\tHz\tohm\tohm\tV\tohm\t°\n"
    + rows(ROW, ROW, F, RE, IM, ONE, ABS, DEG, form="\t{}" * 8)
    + "EXPERIMENTABORTED\tTOGGLE\tT\tExperiment Aborted\n",
    "biologic.mpt": "EC-Lab ASCII FILE\nNb header lines : 5\n\nfi    200,000\n"
    + "freq/Hz\tRe(Z)/Ohm\t-Im(Z)/Ohm\t|Z|/Ohm\tPhase(Z)/deg\ttime/s\tRe(Y)/Ohm-1\tIm(Y)/Ohm-1\t\n"
    + "0\t0\t0\t0\t0\t0\t0\t0\n"
    + rows(F, RE, -IM, ABS, DEG, ROW, (1 / Z).real, (1 / Z).imag, form="\t").replace(".", ","),
    "zplot.z": "ZPLOT2 ASCII\n  Data Points: 25\n  Freq(Hz)\tAmpl\tBias\tTime(Sec)\tZ'(a)\tZ''(b)\tGD\n"
    + "End Comments\n"
    + rows(F, ONE, ONE, ROW, RE, IM, ONE, form="\t"),
    "zview.z": '"ZView Data File"\n0,2,0,1,0.1,100000\n25\n'
    + "\"  Freq (Hz)    Ampl     Bias   Time(Sec)   Z'(a)    Z''(b)\"\n"
    + rows(F, ONE, ONE, ROW, RE, IM, form=", "),
    "polar.txt": "Freq.\tV(out)\n" + rows(F, DB, DEG, form="{}\t({}dB,{}°)"),
    "cartesian.txt": "Freq.\tV(out)\nStep Information: R=1K  (Run: 1/1)\n"
    + rows(F, RE, IM, form="{}\t{},{}"),
    "woofer.zma": "* Data: Impedance (ohms), Phase (degrees)\n" + rows(F, ABS, DEG, form="  {} {:+} {:+}"),
    "woofer.frd": rows(F, DB, DEG, form=" "),
}


@pytest.mark.parametrize("name", FILES)
def test_instruments(load, name, tmp_path):
    data = load(FILES[name], name)
    assert is_z(data) and (data.outputs, data.time_unit) == (1, "s")
    assert data_files(tmp_path) == [tmp_path / name]


def test_chosen_columns_and_errors(load):
    data = load(rows(RE, IM, F, 2 * RE, 2 * IM, ABS), f=3, real=[1, 4], imag=[2, 5], std=6)
    assert is_z(data) and data.time_unit == ""
    assert_allclose([data.H[:, 1, 0], data.std[:, 1, 0]], [2 * Z, ABS])
    data = load("f (Hz),S11 re,S21 re,S21 im,S11 im\n" + rows(F, RE, IM, RE, IM))
    assert is_z(data) and data.names == ("S11", "S21")


def test_binary_tables(tmp_path):
    np.savez(tmp_path / "a.npz", f=F, H=Z)
    np.save(tmp_path / "a.npy", np.c_[F, Z])
    np.savetxt(tmp_path / "a.txt", np.c_[F, Z])
    assert all(is_z(read(tmp_path / name)) for name in ("a.npz", "a.npy", "a.txt"))


@pytest.mark.parametrize(
    ("heading", "columns", "answer"),
    [
        ("f (mhz),re,im", (F / 1e6, RE, IM), {"f_unit": "MHz"}),
        ("f (Hz),magnitude,phase (deg)", (F, ABS, DEG), {"magnitude_unit": "linear"}),
        ("f (Hz),gain (dB),phase", (F, DB, RAD), {"phase_unit": "rad"}),
    ],
)
def test_an_unclear_unit_is_asked_for(load, heading, columns, answer):
    text, (option,) = f"{heading}\n{rows(*columns)}", answer
    with pytest.raises(DataError, match=f"unclear; give {option}"):
        load(text)
    with pytest.raises(DataError, match="not a known unit"):
        load(text, **{option: "furlongs"})
    assert is_z(load(text, **answer))


def test_a_long_unwrapped_phase_may_be_radians(load):
    with pytest.raises(DataError, match="phase_unit"):
        load("f (Hz),gain (dB),phase\n" + rows(F, DB, -ROW))


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("PSD (V^2/Hz)", ABS**2),
        ("psd", ABS**2),
        ("Noise (V/sqrt(Hz))", ABS),
        ("Trace 1 (V/√Hz)", ABS),
        ("ASD [m/rtHz]", ABS),
        ("Magnitude (dBV/√Hz)", DB),
        ("PSD (dB/Hz)", DB),
        ("S (V^2/(rad/s))", ABS**2 / 2 / np.pi),
    ],
)
def test_densities(load, heading, values):
    data = load(f"Frequency (Hz),{heading}\n{rows(F, values)}", averages=8)
    assert_allclose([data.density[:, 0], data.averages], [ABS**2, 8 * ONE])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Frequency,Level\n" + rows(ROW, ABS), {}, "is a frequency"),
        ("Frequency,Level\n" + rows(ROW, ABS), {"y": 2}, "by frequency"),
        ("Frequency,Level\n" + rows(ROW, ABS), {"t": 1}, "not a time"),
        (rows(np.geomspace(90, 110, 25), ABS), {}, "is a frequency"),
        ("log f (Hz),re,im\n" + rows(np.log10(F), RE, IM), {}, "logarithms"),
        ("f (1000 Hz),re,im\n" + rows(F, RE, IM), {}, "f_unit"),
        ("f (Hz),gain (V/Hz),phase (deg)\n" + rows(F, ABS, DEG), {}, "choose the columns"),
        ("f (Hz),level_Vrms\n" + rows(F, ABS), {"density": 2}, "density_unit"),
        ("f (Hz),level (Vrms)\n" + rows(F, ABS), {"density": 2}, "density_unit"),
        ("f (Hz),A gain (dB),B phase (deg)\n" + rows(F, DB, DEG), {}, "choose the columns"),
        ("f (Hz),mag (ohm),phase (deg)\n" + rows(F, DB, DEG), {}, "line 18.*negative"),
        ("f (Hz),gain (dB),phase (deg)\n" + rows(F, DB, DEG), {"real": 2, "imag": 3}, "give magnitude"),
        ("f (Hz),re,im\n1,2,3\n,4,5\n3,6,7\n", {}, "line 3.*not a frequency"),
        (rows(F, RE, IM), {"real": 2}, "both real and imag"),
        (rows(F, RE, IM), {"real": 2, "phase": 3}, "only one"),
        (rows(F, RE, IM), {"f": 1, "dt": 1}, "dt does not apply"),
        ("Freq.\tV(a)\n" + ("Step Information: R=1\n" + "1\t2,3\n") * 2, {}, "2 steps"),
    ],
)
def test_refusals(load, text, options, message):
    with pytest.raises(DataError, match=message):
        load(text, **options)


def test_a_frequency_may_be_a_signal(load, tmp_path):
    grid = 50 + np.sin(ROW)
    for text, options in [
        ("time (s),Frequency (Hz)\n" + rows(ROW, F), {}),
        ("t,f,amplitude,phase\n" + rows(ROW, grid, ABS, DEG), {"y": "f"}),
        ("k,omega (rad/s)\n" + rows(ROW / 2, F), {}),
        ("dt = 2\nFrequency (Hz),P\n" + rows(grid, ABS), {"y": 2}),
        ("Elapsed time at 2 Hz,v\n" + rows(ROW / 2, ABS), {}),
        (rows(F, ABS), {"t": 1}),
        (rows(ROW + 1000, ABS), {}),
    ]:
        assert type(load(text, **options)) is Record
    load(FILES["woofer.zma"], "a.zma")
    with pytest.raises(DataError, match="a record in time is needed"):
        MDB(tmp_path / "a.zma")


def test_touchstone(load, tmp_path):
    pytest.importorskip("skrf")
    text = "! a filter\n# kHz S DB R 50\n" + rows(F / 1e3, DB, DEG, form="{} -6 0 {} {} -40 0 -20 90")
    data = load(text, "a.s2p")
    assert_allclose(data.H[0], [[10**-0.3, 0.01], [Z[0], 0.1j]])
    assert is_z(load(text, "a.s2p", y=2, u="a1")) and data_files(tmp_path)
    assert is_z(load("# Hz Z RI R 50\n" + rows(F, RE / 50, IM / 50, form=" "), "a.s1p"), 1e-9)
    assert is_z(load("# Hz Y RI R 50\n" + rows(F, RE * 50, IM * 50, form=" "), "a.s1p"), 1e-9)
    head = "[Version] 2.0\n# Hz Y RI R 50\n[Number of Ports] 1\n[Number of Frequencies] 25\n[Network Data]\n"
    assert is_z(load(head + rows(F, RE, IM, form=" ") + "[End]\n", "a.ts"), 1e-9)
    (tmp_path / "a.s1p").write_bytes(pickle.dumps(data))
    with pytest.raises(DataError):
        read(tmp_path / "a.s1p")


def test_universal_files(tmp_path):
    pyuff, x = pytest.importorskip("pyuff"), ROW / 2

    def write(kind, node, reference, data, **more):
        function = {"type": 58, "binary": 0, "func_type": kind, "x": x, "data": data, "abscissa_spacing": 1}
        function |= {"rsp_node": node, "rsp_dir": 3, "ref_node": reference, "ref_dir": -1}
        function |= {f"{axis}_spec_data_type": 0 for axis in ("abscissa", "ordinate", "orddenom")}
        pyuff.UFF(str(tmp_path / "a.uff")).write_sets(function | more, "add")

    write(1, 1, 1, RE), write(1, 2, 1, IM, ordinate_spec_data_type=13)
    record = read(tmp_path / "a.uff")
    assert (record.names, record.input_names, record.dt) == (("1+Z",), ("2+Z",), 0.5)
    write(9, 1, 1, ABS), write(9, 2, 2, ABS, ordinate_axis_units_lab="g/sqrt(Hz)")
    assert_allclose(read(tmp_path / "a.uff").density, np.c_[ABS, ABS**2], rtol=1e-5)
    write(4, 1, 7, Z), write(4, 2, 8, 2 * Z), write(4, 2, 7, 3 * Z), write(6, 1, 7, ABS)
    data = read(tmp_path / "a.uff")
    assert (data.names, data.input_names) == (("1+Z", "2+Z"), ("7-X", "8-X"))
    assert_allclose(data.H, Z[:, None, None] * [[1, np.nan], [3, 2]], rtol=1e-5)
    write(4, 1, 7, Z)
    assert len(read(tmp_path / "a.uff")) == 50 and len(read(tmp_path / "a.uff", sheet="time")) == 25


@pytest.mark.parametrize(
    ("name", "options", "shape", "top", "first"),
    [
        ("eis_battery.csv", {"f": 1, "real": 2, "imag": 3}, (66, 1, 1), 1e4, 0.0495 - 0.020439j),
        ("network_4port_e5071b.s4p", {}, (205, 4, 4), 4.5e9, -0.97327 + 0.03703j),
        ("frf_3ch_accelerance.uff", {}, (1001, 1, 3), 1000, 0),
        ("bandpass_bode_waveforms.csv", {}, (501, 1, 1), 6007.77, -0.00068 - 0.02689j),
        ("woofer_impedance.zma", {}, (386, 1, 1), 2e4, 6.4392 + 3.0334j),
        ("afm_thermal.csv", {}, (8369, 1), 319214, 1.8139e-40),
    ],
)
def test_measured_files(shared, name, options, shape, top, first):
    data = read(shared / "data" / "frequency" / name, **options)
    assert type(data) is (FrequencyResponse if len(shape) == 3 else Spectrum)
    values = data.H if data.inputs else data.density
    assert values.shape == shape
    assert_allclose([data.f[-1], values.flat[0]], [top, first], rtol=2e-4)


def test_angular_frequencies_per_second_and_parts_in_different_units(tmp_path):
    lines = "".join(f"{w},1,-500\n" for w in (10, 20, 50))
    (tmp_path / "a.csv").write_text("Angular frequency (1/s),Z' (kOhm),Z'' (Ohm)\n" + lines)
    data = read(tmp_path / "a.csv")
    assert (data.f[0], data.H[0, 0, 0]) == pytest.approx((5 / np.pi, 1 - 0.5j))
