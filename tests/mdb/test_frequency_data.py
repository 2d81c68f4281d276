import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from symgen import DataError, FrequencyResponse, SpecError, Spectrum
from symgen.mdb.frequency import bands, frequency_data, in_bands

F = np.arange(6.0)
H = 1 / (1 + 1j * F)


def test_points_are_copied_and_sorted_with_their_errors():
    order = [3, 0, 5, 1, 1, 4, 2]
    data = FrequencyResponse(F[order], H[order], 1 + F[order])
    assert_array_equal(data.f, [0, 1, 1, 2, 3, 4, 5])
    assert_array_equal(data.H[:, 0, 0], 1 / (1 + 1j * data.f))
    assert_array_equal(data.std[:, 0, 0], 1 + data.f)
    spectrum = Spectrum(F[::-1], F[::-1] ** 2, 1 + F[::-1])
    assert_array_equal([spectrum.density[:, 0], spectrum.averages], [F**2, 1 + F])
    data = FrequencyResponse(F, H)
    assert not np.shares_memory(data.f, F) and not np.shares_memory(data.H, H)


def test_a_negative_frequency_is_the_conjugate():
    data = FrequencyResponse(F - 2, 1 / (1 + 1j * (F - 2)))
    assert_allclose(data.H[:, 0, 0], 1 / (1 + 1j * np.array([0, 1, 1, 2, 2, 3])))


@pytest.mark.parametrize("std", [2, np.full(6, 2), np.full((6, 3), 2), np.full((6, 3, 2), 2)])
def test_errors_spread_to_every_entry(std):
    data = FrequencyResponse(F, np.ones((6, 3, 2), complex), std)
    assert (data.outputs, data.input_names, data.std.shape) == (3, ("u1", "u2"), (6, 3, 2))
    assert (data.std == 2).all()


def test_bands_are_merged_and_select_points():
    assert bands([(4, None), (1, 2), (None, 1.5)]) == ((0, 2), (4, np.inf))
    assert in_bands(F, bands(np.array([1, 2]))).tolist() == [0, 1, 1, 0, 0, 0]
    part = FrequencyResponse(F, H, 1).within([(1, 2), (5, 9)])
    assert part.f.tolist() == [1, 2, 5] and part.std.shape == part.H.shape == (3, 1, 1)


@pytest.mark.parametrize("band", [(2, 1), (1, 1), (-1, 2), (1, np.nan), [], 5, "12", (1, 2, 3), [(1, 2), 3]])
def test_bad_bands(band):
    with pytest.raises(SpecError, match="band"):
        bands(band)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: FrequencyResponse(F, abs(H)), "H is real"),
        (lambda: FrequencyResponse(H, F), "f is complex"),
        (lambda: FrequencyResponse(F, [H, H]), "axis 0"),
        (lambda: FrequencyResponse([1, np.nan, 3], H[:3]), r"f\[1\] is nan"),
        (lambda: FrequencyResponse([1, 2], [1j, np.inf]), "infinite at f = 2"),
        (lambda: FrequencyResponse(F, H * np.nan), "missing"),
        (lambda: FrequencyResponse([], []), "vector"),
        (lambda: FrequencyResponse(F, H, [1, 2]), "one for each of 6"),
        (lambda: FrequencyResponse(F, H, F), r"std\[0\] is 0"),
        (lambda: FrequencyResponse(F, H).within((7, 8)), "none of the frequencies"),
        (lambda: Spectrum(F - 1, F), "fold"),
        (lambda: Spectrum(F, F - 1), "decibels"),
        (lambda: Spectrum(F, H), "complex"),
        (lambda: Spectrum(F, F, 0), "averages"),
    ],
)
def test_bad_data(make, message):
    with pytest.raises(DataError, match=message):
        make()


def test_other_libraries_objects():
    control, skrf = pytest.importorskip("control"), pytest.importorskip("skrf")
    matrices = H[:, None, None] * [[1, 2], [3, 4]]
    for other in (
        control.frd(matrices.transpose(1, 2, 0), 2 * np.pi * F),
        skrf.Network(frequency=skrf.Frequency.from_f(F / 1e3, unit="kHz"), s=matrices),
    ):
        assert_allclose(frequency_data(other).f, F)
        assert_array_equal(frequency_data(other).H, matrices)
    assert frequency_data(F) is None
