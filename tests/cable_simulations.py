"""Lines and binders, simulated with no code of symgen's but its multisine, for tests and the benchmark."""

import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.signal import lfilter
from scipy.special import ive

import symgen
from symgen import cable

F = np.array([0.1e6, 1e6, 2e6])
DB_PER_KM = 20e3 / np.log(10)
SPACING, SYMBOL = 4312.5, 1024
SECTION = 280e-3, 0.6e-6, 1e-9, 50e-12  # R, L, G and C per metre
BOUNDS = {"cable_section": [0.38, 0.45, 0.45], "cable_section_input": [0.004, 0.005, 0.005]}  # Cramer-Rao, dB


def gamma_of(f, R, L, G, C):
    return np.sqrt((R + 2j * np.pi * f * L) * (G + 2j * np.pi * f * C))


def awg26(f):
    """The propagation constant per metre."""
    x = (f / 806.33863e3) ** 0.92930728
    R, L = (286.17578**4 + 0.14769620 * f**2) ** 0.25, (675.36888e-6 + 488.95186e-6 * x) / (1 + x)
    return gamma_of(f, R, L, 43e-9 * f**0.70, 49e-9) / 1000


def noisy(y, snr, rng):
    return y + 10 ** (-snr / 20) * y.std() * rng.standard_normal(y.shape)


def section_record(measured, seed, n=100_000, length=10):
    """The lumped circuit at wn dt = 0.5 and 20 dB SNR. The unit of time inside is 1 / wn."""
    rng = np.random.default_rng(seed)
    R, L, G, C = (length * element for element in SECTION)
    wn = np.sqrt((1 + R * G) / (L * C))
    A, b = np.array([[0, 1], [-1, -(R / L + G / C) / wn]]), np.array([0, 1 / (1 + R * G)])
    phi, u = expm(0.5 * A), None
    if measured:
        u = rng.standard_normal(n)
        w = np.outer(np.linalg.solve(A, (phi - np.eye(2)) @ b), np.append(0, u[:-1]))
    else:
        P = solve_continuous_lyapunov(A, -np.outer(b, b))
        w = np.linalg.cholesky(P - phi @ P @ phi.T) @ rng.standard_normal((2, n))
        w[:, 0] = np.linalg.cholesky(P) @ rng.standard_normal(2)
    y = lfilter([1, -phi[1, 1]], np.poly(phi), w[0]) + lfilter([0, phi[0, 1]], np.poly(phi), w[1])
    return symgen.Record(noisy(y, 20, rng), u, dt=0.5 / wn)


def piece_record(length, seed, snr=40, periodic=True, rate=SYMBOL * SPACING, n=256 * SYMBOL, gamma=awg26):
    """An open-ended line, driven by a multisine of 511 tones or by a stretch of endless white noise."""
    rng = np.random.default_rng(seed)
    u = cable.multisine(SYMBOL, repeats=n // SYMBOL, seed=rng) if periodic else rng.standard_normal(2 * n)
    y = np.fft.irfft(np.fft.rfft(u) / np.cosh(gamma(np.fft.rfftfreq(len(u), 1 / rate)) * length))
    return symgen.Record(noisy(y[:n], snr, rng), u[:n], dt=1 / rate)


def binder_records(seed, lines=8, length=300, symbols=16, snr=40, excitation="multisine"):
    """The experiments, and H on tones 0 to 512. Noise is `snr` below the direct channel's output."""
    rng = np.random.default_rng(seed)
    coupling = 10 ** (-25 / 20) / 2e6 * rng.standard_normal((lines, lines)) * (1 - np.eye(lines))

    def channel(size):
        f = np.fft.rfftfreq(size, 1 / (SYMBOL * SPACING))[:, None, None]
        return np.exp(-awg26(f) * length) * (np.eye(lines) + 1j * f * coupling)

    n, records = symbols * SYMBOL, []
    H = channel(SYMBOL if excitation == "multisine" else 2 * n)
    for line in range(lines):
        if excitation == "multisine":
            u = np.array([cable.multisine(SYMBOL, seed=rng) for _ in range(symbols)])
        else:
            u = rng.standard_normal((1, 2 * n))
        y = np.fft.irfft(np.fft.rfft(u)[..., None] * H[..., line], axis=1).reshape(-1, lines)[:n]
        y += 10 ** (-snr / 20) * y[:, line].std() * rng.standard_normal(y.shape)
        records.append(symgen.Record(y, u.ravel()[:n], dt=1 / (SYMBOL * SPACING)))
    return records, channel(SYMBOL)


def per_tone(records):
    """H on tones 1 to 511, by least squares over the symbols."""
    columns = []
    for record in records:
        U, Y = (np.fft.rfft(x.reshape(-1, SYMBOL, x.shape[1]), axis=1)[:, 1:-1] for x in (record.u, record.y))
        columns.append((U.conj() * Y).sum(axis=0) / (np.abs(U) ** 2).sum(axis=0))
    return np.stack(columns, axis=-1)


def crosstalk_left(H, P):
    """In dB below the direct channel, averaged over tones and lines."""
    power = np.abs(H @ P) ** 2
    direct = power.diagonal(axis1=1, axis2=2)
    return 10 * np.log10(np.mean((power.sum(axis=2) - direct) / direct))


def binder_figures(records, H, **options):
    """The crosstalk with no precoder, with one from per-tone least squares, and with symgen's."""
    estimate = per_tone(records)
    theirs = np.linalg.inv(estimate / estimate.diagonal(axis1=1, axis2=2)[..., None])
    ours = cable.fit_binder(records, **options).precoder(SPACING * np.arange(1, SYMBOL // 2))
    return [crosstalk_left(H[1:-1], P) for P in (np.eye(len(records)), theirs, ours)]


def coverage(results, truth):
    return np.mean([(result.low <= truth) & (truth <= result.high) for result in results], axis=0)


def wire_pair(f, radius=0.25e-3, tangent=0.01):
    """Z and Y per metre of two round copper wires, with the exact skin effect and a causal lossy dielectric."""
    s = 2j * np.pi * np.maximum(f, 1e-3)
    k = np.sqrt(s * 4e-7 * np.pi * 5.8e7)
    inner = k * ive(0, k * radius) / ive(1, k * radius) / (np.pi * radius * 5.8e7)
    return inner + s * 0.5e-6, s * 50e-12 * (s / (2e6 * np.pi)) ** (-2 * np.arctan(tangent) / np.pi)


def wire_gamma(f):
    return np.sqrt(np.prod(wire_pair(f), axis=0))


def wire_elements(f):
    (Z, Y), w = wire_pair(f), 2 * np.pi * f
    return {"R": Z.real, "L": Z.imag / w, "G": Y.real, "C": Y.imag / w}


def scattering(f, length, seed, noise=1e-3, ohms=50):
    """The wire pair's S parameters, through its impedance matrix, with complex noise of this rms."""
    x, rng = wire_gamma(f) * length, np.random.default_rng(seed)
    own, mutual = np.sqrt(np.divide(*wire_pair(f))) / [np.tanh(x), np.sinh(x)]
    Z = np.moveaxis([[own, mutual], [mutual, own]], -1, 0)
    S = (Z - ohms * np.eye(2)) @ np.linalg.inv(Z + ohms * np.eye(2))
    return S + noise * rng.standard_normal((*S.shape, 2)) @ [1, 1j] / 2**0.5
