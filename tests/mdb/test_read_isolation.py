"""A reader opens the file that it is given and no other, and runs nothing."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from symgen.errors import DataError
from symgen.mdb import read, text

Y = np.random.default_rng(0).normal(size=40)


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_beside_a_labview_file_is_not_opened(tmp_path, monkeypatch):
    (tmp_path / "a.lvm").write_text(
        "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tNo\n\t\nChannels\t1\t\nDelta_X\t0.5\t\n"
        "***End_of_Header***\t\t\nX_Value\tv\tComment\n\t1.5\n\t2.5\n"
    )
    (tmp_path / "a.lvm.pkl").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    monkeypatch.setattr("os.path.getctime", lambda path: len(str(path)))  # the pickle is the newer
    record = read(tmp_path / "a.lvm")
    assert (record.y[:, 0].tolist(), record.time_unit) == ([1.5, 2.5], "s")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "bare.npy", "bare.npz"])
def test_numpy_pickles_are_refused(tmp_path, name):
    objects = np.array([Trap(tmp_path / "ran")] * 3)
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", y=objects)
    if name.startswith("bare"):
        (tmp_path / name).write_bytes(pickle.dumps(objects))
    with pytest.raises(DataError, match="cannot be read"):
        read(tmp_path / name, dt=1)
    assert not (tmp_path / "ran").exists()


def test_hdf5_stays_in_its_file(tmp_path):
    h5py = pytest.importorskip("h5py")
    other, raw, path = (str(tmp_path / name) for name in ("other.h5", "raw.bin", "a.h5"))
    Y.tofile(raw)
    with h5py.File(other, "w") as file:
        file["y"] = Y
    with h5py.File(path, "w") as file:
        file.create_dataset("own", data=-Y, compression="gzip", shuffle=True, fletcher32=True)
        file.create_dataset("lzf", data=-Y, compression="lzf")
        file["linked"], file["group"] = h5py.ExternalLink(other, "y"), h5py.ExternalLink(other, "/")
        file["soft"] = h5py.SoftLink("/group/y")
        file.create_dataset("external", (40,), "f8", external=[(raw, 0, 320)])
        layout = h5py.VirtualLayout((40,), "f8")
        layout[:] = h5py.VirtualSource(other, "y", (40,))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("packed", (40,), "f8", compression=32001, allow_unknown_filter=True)
    assert_array_equal(read(path, y=["own", "lzf"], dt=1).y.T, [-Y, -Y])
    causes = dict.fromkeys(("linked", "group/y", "soft"), "no column") | {"packed": "plug-in"}
    for name, cause in (causes | dict.fromkeys(("external", "virtual"), "other files")).items():
        with pytest.raises(DataError, match=cause):
            read(path, y=name, dt=1)


@pytest.mark.parametrize("folder", ["file:", "run=3", "[ab]*"])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_path_is_no_url_pattern_or_partition(tmp_path, monkeypatch, folder, suffix):
    pl = pytest.importorskip("polars")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(text, "POLARS_BYTES", 0)
    for name, values in ((folder, Y), ("a", -Y)):
        Path(name).mkdir()
        with open(f"{name}/y.{suffix}", "wb") as file:
            getattr(pl.DataFrame({"y": values}), f"write_{suffix}")(file)
    assert_array_equal(read(f"{folder}//y.{suffix}", dt=1).y[:, 0], Y)
    with pytest.raises(DataError, match="no column"):
        read(f"{folder}/y.{suffix}", y="run", dt=1)
