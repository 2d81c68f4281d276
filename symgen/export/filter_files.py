"""The fitted Kalman filter as strict C99, with its test vectors and self-test."""

import numpy as np

from symgen.codegen.fitted import fitted_model
from symgen.codegen.literals import definition, initialiser, literal
from symgen.codegen.render import render
from symgen.codegen.source import banner
from symgen.export.subject import Subject
from symgen.kernel.kernel import PREDICTOR, STATIONARY

SAMPLES, HORIZON = 120, 3
# The deviation of an unknown state, in those of the innovation: about the root of one over the rounding unit.
UNKNOWN = {"double": 1e8, "float": 1e4}


def _vectors(subject: Subject, real: str) -> dict[str, np.ndarray]:
    y, u = subject.simulated(SAMPLES)
    missing = np.random.default_rng(1).random(y.shape) < 0.1
    gappy, complete = subject.replay(np.where(missing, np.nan, y), u), subject.replay(y, u, PREDICTOR)
    now, ahead = (gappy.estimate(horizon) for horizon in (0, HORIZON))
    # Rounding is relative to the signal, however small the noise is.
    size, deviation = np.abs(y).max(axis=0), np.sqrt(subject.constants.S)
    return {
        "TOLERANCE": 1e-10 * size if real == "double" else 1e-3 * deviation + 1e-5 * size,
        "Y": y,
        "U": u,
        "MISSING": missing,
        "MEAN": now.mean,
        "MEAN_STD": now.std,
        "AHEAD": ahead.mean,
        "AHEAD_STD": ahead.std,
        "STEADY": complete.estimate(0).mean,
        "STEADY_AHEAD": complete.estimate(HORIZON).mean,
    }


def filter_files(subject: Subject, real: str) -> dict[str, str]:
    """Each file's text by its name. `real` is "double" or "float"."""
    fit, name, scale = subject.fit, subject.name, subject.constants.natural_scale()
    numbers, stationary = subject.constants.scaled(scale), fit.start_mode == STATIONARY
    matrices = {"phi_minus_I": numbers.E, "H": numbers.H, "B": numbers.state.T, "D": numbers.output.T}
    vectors = _vectors(subject, real)
    unknown = np.full(len(scale), 0 if stationary else UNKNOWN[real] * np.sqrt(numbers.S[0]))
    unknown[fit.kernel.facts.sampled] = 0
    tables = {
        "scale": scale,
        "offset": fit.offsets[0],
        "gain": numbers.K,
        "start": fit.initial_states[0],
        "deviation": np.sqrt(numbers.R),
        "noise": numbers.noise,
        "first": numbers.start,
        "unknown": unknown,
    }
    holes = banner(fit.spec, subject.summary(), "export") | fitted_model(subject.derivation, matrices, real)
    holes |= {
        "name": name,
        "real": real,
        "sqrt": "sqrt" if real == "double" else "sqrtf",
        "dt": literal(subject.dt),
        "states": len(scale),
        "outputs": len(fit.spec.outputs),
        "inputs": len(fit.spec.inputs),
        "taps": len(numbers.age),
        "history": numbers.age.max(initial=0) + 1,
        "stationary": stationary,
        "tables": {key: initialiser(values, real) for key, values in tables.items()}
        | {"input": initialiser(numbers.input, "int"), "age": initialiser(numbers.age, "int")},
        "samples": len(vectors["Y"]),
        "horizon": HORIZON,
        "vectors": {key: definition(values) for key, values in vectors.items()},
    }
    templates = {".h": "filter.h", ".c": "filter.c", "_vectors.h": "vectors.h", "_check.c": "check.c"}
    return {name + ending: render(f"export/{template}.j2", **holes) for ending, template in templates.items()}
