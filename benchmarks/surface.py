"""Everything else that users call, small and large."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers
from common import best_time, by_name, heading, row, shown, sum_of_modes

import symgen
from symgen.mdb import write

THETA = {"gain": 1, "wn": 6.3, "zeta": 0.1, "R_d": 0.15}
PLANT = {"K": 1.5, "wn": 6.3, "zeta": 0.3, "L": 0.13, "R_d": 0.01}
SYMGEN = str(Path(sys.executable).with_name("symgen"))


def cold():
    heading("From spec to loaded kernel, in a new process with an empty cache", "Model", "Time")
    calls = [f"tf(poles={n}, zeros={n - 1})" for n in (2, 4, 8, 12, 16, 20)] + ["modal(10, 4)"]
    for call in ["load('second_order')", *calls]:
        with tempfile.TemporaryDirectory() as cache:
            began = time.perf_counter()
            script = f"import symgen; symgen.{call}.kernel.library()"
            subprocess.run(
                [sys.executable, "-c", script], env=os.environ | {"SYMGEN_CACHE": cache}, check=True
            )
            row(f"`{call}`", shown(time.perf_counter() - began))


def _modes(order, seed, samples):
    rng, modes = np.random.default_rng(seed), order // 2
    system = np.c_[
        np.geomspace(3, 90, modes) * rng.uniform(0.95, 1.05, modes),
        rng.uniform(0.02, 0.05, modes),
        np.ones(modes),
    ]
    _, y, _, truth = peers.simulate(system, 0.01, samples, seed)
    model = sum_of_modes(modes, False)
    return partial(model.fit, y, dt=0.01, start=by_name(model, truth + 0.03), threads=1)


def _channels(seed, samples):
    model, rng = symgen.modal(3, 4), np.random.default_rng(seed)
    theta = {name: 0.05 if name[0] in "zR" else rng.normal() for name in model.parameters} | {
        "wn1": 5,
        "wn2": 13,
        "wn3": 31,
    }
    return partial(model.fit, model.simulate(theta, samples, 0.02, seed), threads=1)


def _plant(seed, samples):
    model, u = (
        symgen.load("second_order_delay"),
        np.random.default_rng(seed).normal(size=samples // 5).repeat(5),
    )
    return model, model.simulate(PLANT, dt=0.02, seed=seed, u=u)


def _fitted(seed, samples):
    model = symgen.load("oscillator")
    return model.fit(model.simulate(THETA, samples, 0.02, seed))


def _jittered(seed, samples):
    model, t = symgen.load("oscillator"), np.random.default_rng(seed).exponential(0.06, samples).cumsum()
    return partial(model.fit, model.simulate(THETA, t=t, seed=seed), threads=1)


def _tracking(seed, samples):
    return partial(symgen.load("oscillator").tracker(THETA, dt=0.02).update, _fitted(seed, samples).data[0].y)


def _reading(suffix, folder, seed, samples):
    record, path = _fitted(seed, samples).data[0], Path(folder, "record" + suffix)
    columns = {"t": record.t, "y": record.y[:, 0]}
    if suffix in (".csv", ".npy", ".npz"):
        write(record, path)
    elif suffix == ".lvm":
        head = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tOne\n***End_of_Header***\t\n\t\nChannels\t1\t\n"
        head += f"Samples\t{samples}\t\nX0\t0\t\nDelta_X\t0.02\t\n***End_of_Header***\t\nX_Value\ty\tComment"
        np.savetxt(path, np.c_[record.t, record.y], delimiter="\t", header=head, comments="")
    else:
        import h5py
        import pandas
        import polars
        import scipy.io.wavfile

        def hdf5():
            with h5py.File(path, "w") as file:
                file.update(columns)

        {
            ".mat": lambda: scipy.io.savemat(path, columns),
            ".h5": hdf5,
            ".parquet": lambda: polars.DataFrame(columns).write_parquet(path),
            ".wav": lambda: scipy.io.wavfile.write(path, 50, columns["y"]),
            ".xlsx": lambda: pandas.DataFrame(columns).to_excel(path, index=False),
        }[suffix]()
    return partial(symgen.read, path)


def calls(seed):
    heading("Calls from Python, on one thread", "Call", "N", "Time", "At 10 N", "Growth")
    with tempfile.TemporaryDirectory() as folder:
        makers = {f"fit, order {n}, 3% off": (10**4, partial(_modes, n)) for n in (4, 8, 12, 16)}
        makers |= {
            "fit, 3 modes on 4 channels, no start": (10**4, _channels),
            "fit with a delay, no start": (
                10**5,
                lambda *a: partial(_plant(*a)[0].fit, _plant(*a)[1], threads=1),
            ),
            "fit at random times, no start": (10**4, _jittered),
            "identify, output only": (
                10**4,
                lambda *a: partial(symgen.identify, _fitted(*a).data[0], threads=1),
            ),
            "identify, with an input": (10**4, lambda *a: partial(symgen.identify, _plant(*a)[1], threads=1)),
            "simulate": (
                10**5,
                lambda seed, n: partial(symgen.load("oscillator").simulate, THETA, n, 0.02, seed),
            ),
            "tracker": (10**5, _tracking),
            "report": (10**4, lambda *a: partial(_fitted(*a).report, Path(folder, "report.html"))),
        }
        for name in ("filter", "smooth", "predict"):
            makers[name] = 10**5, lambda *a, name=name: getattr(_fitted(*a), name)
        for suffix in (".csv", ".npy", ".npz", ".mat", ".h5", ".parquet", ".wav", ".xlsx", ".lvm"):
            makers[f"read {suffix}"] = (
                10**4 if suffix in (".xlsx", ".lvm") else 10**5,
                partial(_reading, suffix, folder),
            )
        for name, (samples, make) in makers.items():
            make(seed, samples)()  # compiles, if need be
            small, large = (best_time(make(seed, size))[0] for size in (samples, 10 * samples))
            row(name, f"{samples:.0e}", shown(small), shown(large), f"{large / small:.1f}")


def commands(seed):
    heading(
        "Commands, as whole processes with a warm cache",
        "Command",
        "1e4 rows",
        "In `import numpy`s",
        "1e6 rows",
    )
    values = " ".join(f"{name}={value}" for name, value in THETA.items())
    starts = " ".join(f"--start {name}={value}" for name, value in THETA.items())
    lines = {
        "simulate": f"simulate oscillator {values} --dt 0.02 --seed {seed} --samples {{}} -o a.csv",
        "fit": "fit oscillator a.csv",
        "fit --json --save": "fit oscillator a.csv --json --save fit.json",
        "fit --report": "fit oscillator a.csv --report report.html",
        "fit tf": "fit tf a.csv",
        "track": f"track oscillator a.csv {starts}",
        "models": "models",
        "derive": "derive oscillator",
        "generate": "generate oscillator -o kernel",
        "export": "export fit.json -o filter",
    }
    with tempfile.TemporaryDirectory() as folder:
        # Installed packages have compiled bytecode, so let this one have it too.
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        run = partial(subprocess.run, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)

        def timed(line, rows):
            return best_time(partial(run, [SYMGEN, *line.format(rows).split()]), 1)[0]

        numpy, _ = best_time(partial(run, [sys.executable, "-c", "import numpy"]), 1)
        small = {name: timed(line, 10**4) for name, line in lines.items()}
        for name, line in lines.items():
            row(
                f"`{name}`",
                shown(small[name]),
                f"{small[name] / numpy:.1f}",
                shown(timed(line, 10**6)) if "a.csv" in line else "",
            )
