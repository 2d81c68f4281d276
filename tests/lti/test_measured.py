"""Responses and spectra measured from records, against the filters that made them."""

import numpy as np
import pytest
from numpy.random import default_rng
from scipy.signal import freqz, lfilter

from symgen import DataError, Record
from symgen.lti.measured import measured

ALL = ((0.0, np.inf),)


def resonance(radius):
    return [1 - radius], [1, -2 * radius * np.cos(0.8), radius**2]


def misses(data, filters):
    truth = np.stack([freqz(*each, worN=data.f, fs=1)[1] for each in filters], 1)
    return abs(data.H[:, 0] - truth) / data.std[:, 0]


@pytest.mark.parametrize(("samples", "radius"), [(500, 0.99), (5000, 0.99), (300_000, 0.9999)])
def test_a_response_is_right_within_its_errors_and_shows_its_peak(samples, radius):
    g, filters = default_rng(0), [resonance(radius), ([0, 0.2], [1, -0.8])]
    u = g.normal(size=(2 * samples, 2))
    y = sum(lfilter(*each, x) for each, x in zip(filters, u.T)) + 1e-3 * g.normal(size=2 * samples)
    data = measured([Record(y[samples:] + 7, u[samples:], dt=1)], ALL)
    assert len(data) <= 4096 and 0.4 < np.median(misses(data, filters)) < 1.2
    assert np.quantile(misses(data, filters), 0.98) < 4
    assert abs(data.H[:, 0, 0]).max() > 0.8 * abs(freqz(*filters[0], worN=[0.8])[1][0])


def test_a_few_tones_and_a_lone_pulse():
    g, k, lag = default_rng(1), np.arange(4000), ([0, 0.2], [1, -0.8])
    tones = np.cos(2 * np.pi * np.outer(k, [30, 170, 410, 415, 700]) / 2000).sum(1)
    for u, least in ((tones, 5), (100.0 * (k == 2003), 100)):
        y = lfilter(*lag, u) + 1e-3 * g.normal(size=4000)
        data = measured([Record(y[2000:], u[2000:], dt=1)], ALL, "bandlimited")
        assert (data.std < 0.01).sum() >= least and np.quantile(misses(data, [lag]), 0.95) < 4


def test_the_hold_of_a_stepped_input_is_divided_out():
    u, a = np.repeat(default_rng(2).normal(size=1000), 3), np.exp(-0.1)
    data = measured([Record(lfilter([0, 1 - a], [1, -a], u), u, dt=0.1)], ((0.1, 0.5),))
    assert data.H[:, 0, 0] == pytest.approx(1 / (1 + 2j * np.pi * data.f), rel=0.02)


def test_a_steep_spectrum_does_not_leak():
    a = np.poly([0.999, 0.99])
    y = lfilter([1], a, default_rng(3).normal(size=60_000))
    data = measured([Record(y[10_000:], dt=0.5), Record(y[5000:10_000], dt=0.5)], ((0.01, 0.3), (0.5, 1)))
    ratio = data.density[:, 0] / abs(freqz([1], a, worN=data.f, fs=2)[1]) ** 2
    assert np.average(ratio, weights=data.averages) == pytest.approx(1, abs=0.03)
    assert np.mean((ratio - 1) ** 2 * data.averages) < 1.5 and not ((data.f > 0.3) & (data.f < 0.5)).any()


@pytest.mark.parametrize(
    ("band", "words"), [((0.1, 0.6), "Nyquist"), ((0.7, np.inf), "Nyquist"), ((0.1, 0.101), "Fourier lines")]
)
def test_bands_that_the_record_cannot_fill(band, words):
    with pytest.raises(DataError, match=words):
        measured([Record(default_rng(4).normal(size=500), dt=1)], (band,))
