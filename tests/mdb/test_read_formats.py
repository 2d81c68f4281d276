"""Binary formats, workbooks, writing, folders, and real instruments' files."""

import datetime
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from symgen.errors import DataError, MissingExtraError
from symgen.mdb import MDB, Record, read, text, write

DATA = np.random.default_rng(0).normal(size=(40, 3))
T = np.arange(40) * 0.25


def check(record, dt=0.25):
    assert_array_equal(record.y[:, 0], DATA[:, 0])
    assert record.even and record.dt == dt


def test_npy_stays_mapped(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.column_stack([T, DATA]))
    record = read(path, y=[4, 2], u=3, t_from=1, t_to=5, missing=-99)
    assert_array_equal(record.y, DATA[4:21, [2, 0]])
    np.load(path, mmap_mode="r+")[:, 1:] = 7
    assert (record.y == 7).all() and (record.u == 7).all()


def test_npz_and_mat(tmp_path):
    import scipy.io

    np.savez(tmp_path / "a.npz", signal=DATA[:, 0], fs=4)
    check(read(tmp_path / "a.npz"))
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"time": T, "data": DATA.T, "note": "hello"}})
    check(read(tmp_path / "a.mat", y="data[1]"))
    assert_array_equal(read(tmp_path / "a.mat", y="run/data").y, DATA)
    np.savez(tmp_path / "b.npz", a=T, b=T[1:])
    with pytest.raises(DataError, match="'b' has 39 samples"):
        read(tmp_path / "b.npz", y="a", u="b", dt=1)


@pytest.mark.parametrize(("name", "compression"), [("a.h5", None), ("a.h5", "gzip"), ("a.mat", None)])
def test_hdf5_and_mat_73(tmp_path, name, compression):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / name, "w", userblock_size=512) as file:
        file.create_dataset("run/volts", data=DATA[None, :, 0], compression=compression).attrs["dt"] = 0.25
        file.create_dataset("note", data=np.arange(5, dtype="u2")).attrs["MATLAB_class"] = np.bytes_("char")
    with open(tmp_path / name, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    check(read(tmp_path / name))


def test_parquet(tmp_path, monkeypatch):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"when": (T * 1000).astype("i8").astype("M8[ms]"), "v": DATA[:, 0], "tag": "x"})
    frame.write_parquet(tmp_path / "a.parquet")
    check(read(tmp_path / "a.parquet"))
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(MissingExtraError, match="'polars' extra"):
        read(tmp_path / "a.parquet")


def test_wav(tmp_path):
    from scipy.io import wavfile

    counts = (DATA[:, :2] * 1000).astype("i2")
    wavfile.write(tmp_path / "a.wav", 8000, counts)
    record = read(tmp_path / "a.wav", u=1)
    assert (record.dt, record.y.dtype) == (1 / 8000, np.int16)
    assert_array_equal(np.hstack([record.u, record.y]), counts)


def test_workbook(tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes on run", 7])
    sheet = book.create_sheet("data")
    for row in (["Bench test"], [], [None, "when", "volts"]):
        sheet.append(row)
    for k, value in enumerate(DATA[:, 0].round(3)):
        sheet.append([None, datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=k), value])
    book.save(tmp_path / "a.xlsx")
    record = read(tmp_path / "a.xlsx")
    assert (record.dt, record.even, record.names) == (3600, True, ("volts",))
    assert_array_equal(record.y[:, 0], DATA[:, 0].round(3))
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match="several sheets"):
        read(tmp_path / "a.xlsx")
    assert len(read(tmp_path / "a.xlsx", sheet="data")) == 40


def test_lvm_segments(tmp_path):
    def save(*starts):
        segments = (
            f"\t\nChannels\t1\t\nSamples\t2\t\nY_Unit_Label\tV\t\nX0\t{start}\t\nDelta_X\t0,001000\t\n"
            f"***End_of_Header***\t\t\nX_Value\tv\tComment\n\t{k},5\n\t2,5\n"
            for k, start in enumerate(starts)
        )
        head = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\nX_Columns\tNo\n"
        (tmp_path / "a.lvm").write_text(head + "".join(segments))
        return tmp_path / "a.lvm"

    record = read(save("0", "0,002"))
    assert (record.y[:, 0].tolist(), record.dt, record.units) == ([0.5, 2.5, 1.5, 2.5], 0.001, {"v": "V"})
    with pytest.raises(DataError, match="2 separate segments"):
        read(save("0", "0"))
    assert read(save("0", "0"), sheet=2).y[0, 0] == 1.5


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "h5", "parquet", "wav", "xlsx", "lvm"])
def test_damaged_and_absent_files(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    with pytest.raises(DataError, match="No such file"):
        read(path)
    path.write_text("not what the name says\n" * 9)
    with pytest.raises(DataError, match="cannot be read as"):
        read(path)


@pytest.mark.parametrize("suffix", ["csv", "large.csv", "npy", "npz"])
@pytest.mark.parametrize("timing", [{"dt": 0.1}, {"t": 5 + T**1.5}])
def test_what_is_written_is_read_back(tmp_path, monkeypatch, suffix, timing):
    if suffix == "large.csv":
        monkeypatch.setattr(text, "POLARS_BYTES", 0)
    y = DATA[:, :2].astype("f4")
    y[0, 0] = y[7] = np.nan
    record = Record(y, u=DATA[:, 2], yerr=[0.1, 0.2], **timing)
    write(record, tmp_path / f"a.{suffix}")
    back = read(tmp_path / f"a.{suffix}")
    for part in ("y", "u", "yerr", "names", "input_names", "even"):
        assert_array_equal(getattr(back, part), getattr(record, part))
    assert_allclose(back.t, record.t, rtol=1e-15)
    assert [path.name for path in tmp_path.iterdir()] == [f"a.{suffix}"]


def test_awkward_names_stay_text(tmp_path):
    names = ("=1+2", 'a, "b"', "7")
    write(Record(DATA, dt=1, names=names), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().startswith("t,'=1+2,")
    back = read(tmp_path / "a.csv", y=names)
    assert back.names == names
    assert_array_equal(back.y, DATA)


@pytest.mark.parametrize(("name", "cause"), [("a.txt", "saved as"), ("no/a.csv", "cannot write")])
def test_writing_fails_clearly(tmp_path, name, cause):
    with pytest.raises(DataError, match=cause):
        write(Record(T, dt=1), tmp_path / name)


def test_a_folder_of_runs(tmp_path):
    for k in (10, 2, 1):
        write(Record(DATA[:, 0], dt=k), tmp_path / f"run{k}.csv")
    (tmp_path / "README.txt").write_text("three runs")
    assert [run.dt for run in MDB(tmp_path)] == [1, 2, 10]
    assert [len(run) for run in MDB.open([tmp_path / "run2.csv", str(tmp_path / "run1.csv")], t_to=4)] == [
        3,
        5,
    ]


@pytest.mark.parametrize(
    ("name", "options", "rows", "dt", "even", "first"),
    [
        ("gas_furnace.csv", {"u": 1, "dt": 9}, 296, 9, True, 53.8),
        ("hair_dryer.dat", {"u": 1, "dt": 0.08}, 1000, 0.08, True, 4.7660989),
        ("silverbox_SNLS80mV.mat", {"u": "V1", "dt": 0.0016384}, 131072, 0.0016384, True, 0.0093978),
        ("tclab_two_heaters.txt", {"u": [2, 3], "y": [4, 5]}, 201, 3.001874, False, 21.09),
        ("armadillo_house.csv", {"y": "T_int", "u": ["T_ext", "P_hea"]}, 233, 1800, True, 26.701062),
        ("rlc_step_waveforms.csv", {"u": "Channel 1"}, 8192, 5.38e-6, True, -1.098787),
        ("lag_step_rigol.csv", {"u": "CH1"}, 1200, 2e-5, True, -3.68),
        ("line_pulse_keysight.csv", {"u": "1"}, 1000, 1e-9, True, -0.3714196),
        ("impact_test.lvm", {"u": "F", "y": ["m_1", "m_2"]}, 16384, 1 / 1024, True, 0.234571),
        ("ambient_12ch.txt", {"y": 2}, 12000, 0.1, True, 0.040081),
        ("laser_trap_bead.txt", {"dt": 2e-4}, 25000, 2e-4, True, 3.858),
        ("sunspots_yearly.csv", {}, 309, 1, True, 5),
        ("quasar_s82_1627677.dat", {"t": 7, "y": 8, "yerr": 9}, 68, 4.936768, False, 19.753),
        ("pendulum_phyphox.csv", {"y": 2}, 32304, 0.009996, False, 0.1096388749),
    ],
)
def test_measured_files(shared, name, options, rows, dt, even, first):
    record = read(shared / "data" / name, **options)
    assert (len(record), record.even) == (rows, even)
    assert (record.dt, record.y[0, 0]) == pytest.approx((dt, first), rel=1e-5)
