"""The accuracy of symgen.cable, on simulations that share no code with it.

python benchmarks/cables.py [lumped] [real] [binder] [--trials N]
"""

import argparse
import time

import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.signal import lfilter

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


def piece_record(length, seed, snr=40, periodic=True, rate=SYMBOL * SPACING, n=256 * SYMBOL):
    """Open-ended 26 AWG, driven by a multisine of 511 tones or by a stretch of endless white noise."""
    rng = np.random.default_rng(seed)
    u = cable.multisine(SYMBOL, repeats=n // SYMBOL, seed=rng) if periodic else rng.standard_normal(2 * n)
    y = np.fft.irfft(np.fft.rfft(u) / np.cosh(awg26(np.fft.rfftfreq(len(u), 1 / rate)) * length))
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


def row(values, form):
    return " / ".join(format(value, form) for value in values)


def coverage(results, truth):
    return np.mean([(result.low <= truth) & (truth <= result.high) for result in results], axis=0)


def lumped(trials):
    truth = DB_PER_KM * gamma_of(F, *SECTION).real
    print(f"10 m lumped section, {trials} records; true {row(truth, '.2f')} dB/km at 0.1 / 1 / 2 MHz")
    for name, bound in BOUNDS.items():
        model = symgen.load(name)
        fits = (model.fit(section_record(bool(model.spec.inputs), seed)) for seed in range(trials))
        results = [cable.from_fit(fit, 10, "lumped").attenuation(F) for fit in fits]
        rms = np.sqrt(np.mean([(result.value - truth) ** 2 for result in results], axis=0))
        print(
            f"  {name:20} rms {row(rms, '.4f')} dB = {row(rms / bound, '.2f')} x bound;"
            f" 95% bands cover {row(coverage(results, truth), '.0%')}"
        )


def real(trials):
    truth = DB_PER_KM * awg26(F).real
    print(f"Real 26 AWG, 262144 samples, {trials} records; true {row(truth, '.2f')} dB/km at 0.1 / 1 / 2 MHz")
    for length, snr, periodic in [
        (10, 60, 1),
        (30, 40, 1),
        (100, 40, 1),
        (100, 40, 0),
        (300, 40, 0),
        (1000, 40, 1),
    ]:
        records = (piece_record(length, seed, snr, periodic) for seed in range(trials))
        results = [cable.fit_line(record, length).attenuation(F) for record in records]
        errors = 100 * np.array([result.value / truth - 1 for result in results])
        print(
            f"  {length:4} m, {snr} dB, {'multisine' if periodic else 'noise':9}"
            f" rms {row(np.sqrt(np.mean(errors**2, axis=0)), '.3f')} %, worst {np.abs(errors).max():.2f} %;"
            f" 95% bands cover {row(coverage(results, truth), '.0%')}"
        )


def binder(trials):
    print(f"8 lines of 300 m, 16 symbols, 40 dB, {trials} binders; crosstalk in dB")
    for excitation, symbol in [("multisine", SYMBOL), ("multisine", None), ("noise", None)]:
        began = time.perf_counter()
        cases = (binder_records(seed, excitation=excitation) for seed in range(trials))
        figures = np.array([binder_figures(*case, symbol=symbol) for case in cases])
        (none, theirs, ours), least = figures.mean(axis=0), np.min(figures[:, 1] - figures[:, 2])
        print(
            f"  {excitation:9} symbol={symbol}: no precoder {none:.1f}, per tone {theirs:.1f},"
            f" symgen {ours:.1f}; gain {theirs - ours:.1f} (least {least:.1f});"
            f" {(time.perf_counter() - began) / trials:.1f} s a binder"
        )


if __name__ == "__main__":
    parts = {"lumped": (lumped, 300), "real": (real, 40), "binder": (binder, 3)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--trials", type=int)
    options = parser.parse_args()
    for name in options.parts or parts:
        run, trials = parts[name]
        run(options.trials or trials)
