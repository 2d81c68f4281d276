"""From one experiment on each line of a binder to a precoder. Writes cable_precoder.png."""

import matplotlib.pyplot as plt
import numpy as np

import symgen
from symgen import cable

LINES, SYMBOL, SYMBOLS, SPACING = 4, 1024, 16, 4312.5
rng = np.random.default_rng(0)

# The binder: 300 m of 26 AWG, with far-end crosstalk that rises to about -25 dB at 2 MHz.
f = SPACING * np.arange(SYMBOL // 2 + 1)
coupling = 10 ** (-25 / 20) / 2e6 * rng.standard_normal((LINES, LINES)) * (1 - np.eye(LINES))
direct = cable.standard("26awg").transfer(f, 300)
H = direct[:, None, None] * (np.eye(LINES) + 1j * f[:, None, None] * coupling)

# Excite each line in turn, and record every far end at 40 dB SNR.
experiments, columns = [], []
for line in range(LINES):
    u = cable.multisine(SYMBOL, seed=rng)
    y = np.tile(np.fft.irfft(np.fft.rfft(u)[:, None] * H[:, :, line], axis=0), (SYMBOLS, 1))
    y += 0.01 * y[:, line].std() * rng.standard_normal(y.shape)
    experiments.append(symgen.Record(y, np.tile(u, SYMBOLS), dt=1 / (SYMBOL * SPACING)))
    mean = y.reshape(SYMBOLS, SYMBOL, LINES).mean(axis=0)
    columns.append(np.fft.rfft(mean, axis=0)[1:-1] / np.fft.rfft(u)[1:-1, None])
f, H, per_tone = f[1:-1], H[1:-1], np.stack(columns, axis=-1)

binder = cable.fit_binder(experiments, symbol=SYMBOL)
precoders = {
    "none": None,
    "from per-tone estimates": cable.precoder(per_tone),
    "from the fit": binder.precoder(f),
}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for values, style, label in [(per_tone, "C1.", "per tone"), (binder.response(f), "C2-", "fit")]:
    curves = left.plot(f / 1e6, 20 * np.log10(np.abs(values[:, 0])), style, markersize=1.5)
    curves[0].set_label(label)
left.set(title="Paths into line 1", xlabel="frequency (MHz)", ylabel="gain (dB)", ylim=(-75, 3))
left.legend(loc="lower right", markerscale=4)
for name, P in precoders.items():
    crosstalk = cable.residual_crosstalk(H, P).mean(axis=1)
    right.plot(f / 1e6, 10 * np.log10(crosstalk), linewidth=1, label=name)
    print(f"Crosstalk with precoder {name}: {10 * np.log10(crosstalk.mean()):.1f} dB")
right.set(title="Crosstalk over direct power", xlabel="frequency (MHz)", ylabel="dB", ylim=(-100, -10))
right.legend(title="precoder", loc="lower right")
figure.savefig("cable_precoder.png", dpi=100)
