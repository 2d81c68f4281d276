"""From a short section to the attenuation of a kilometre. Writes cable_attenuation.png."""

import matplotlib.pyplot as plt
import numpy as np

import symgen
from symgen import cable

# A lumped circuit that stands for 10 m of line. Noise drives it, and only the output is recorded.
constant = cable.Cable(R=0.28, L=0.6e-6, G=1e-9, C=50e-12)
c = constant.section(10).coefficients
model = symgen.load("cable_section")
record = model.simulate({"a0": c["a0"], "a1": c["a1"], "Q": 2.8e-9, "R_d": 0.01}, n=100_000, dt=27e-9, seed=1)
lumped = cable.from_fit(model.fit(record), length=10, kind="lumped")

# 50 m of real 26 AWG with an open end. A multisine drives it, and both ends are recorded.
awg26, dt = cable.standard("26awg"), 1 / 4.416e6
u = cable.multisine(1024, repeats=64, seed=1)
y = np.fft.irfft(np.fft.rfft(u) * awg26.transfer(np.fft.rfftfreq(len(u), dt), 50, source=0, load=np.inf))
y += cable.white_noise(len(y), rms=0.01 * y.std(), seed=2)
real = cable.fit_line(symgen.Record(y, u, dt=dt), length=50)

figure, panels = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
cases = [
    ("10 m lumped section, output only", lumped, constant),
    ("50 m of 26 AWG, both ends recorded", real, awg26),
]
for axes, (title, line, truth) in zip(panels, cases):
    f = np.geomspace(5e4, 2.2e6, 300)
    f = f[line.supports(f)]
    loss = line.attenuation(f, length=1000)
    axes.fill_between(f / 1e6, loss.low, loss.high, alpha=0.25, linewidth=0, label="95% band")
    axes.semilogx(f / 1e6, loss.value, label="estimate")
    axes.semilogx(f / 1e6, truth.attenuation(f), "k--", linewidth=1, label="true")
    axes.set(title=title, xlabel="frequency (MHz)", ylabel="attenuation (dB/km)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right")
    value, low, high = line.attenuation(1e6)
    print(f"{title}: {value:.2f} dB/km at 1 MHz ({low:.2f} to {high:.2f}); true {truth.attenuation(1e6):.2f}")
figure.savefig("cable_attenuation.png", dpi=100)
