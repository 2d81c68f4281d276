"""One fit of each family, and the responses and spectra of their hand-written twins."""

from functools import cache

import numpy as np
from families import FAMILIES


@cache
def fitted(name, seed=0):
    family = FAMILIES[name]
    y, u = family.record(np.arange(1500) * family.dt, seed)
    return family.model.fit(y, u=u, dt=family.dt, start=family.theta, **family.options)


def twin_response(twin, f):
    s = 2j * np.pi * f[:, None, None]
    paths = twin.C @ np.linalg.inv(s * np.eye(len(twin.A)) - twin.A) @ twin.B + twin.D
    return (paths * np.exp(-s * twin.delays)).squeeze(axis=(1, 2) if paths[0].size == 1 else ())


def twin_spectrum(twin, f, dt):
    Phi, Q, _, _ = twin.step(dt)
    paths = twin.C @ np.linalg.inv(np.exp(2j * np.pi * f * dt)[:, None, None] * np.eye(len(Phi)) - Phi)
    return 2 * dt * np.einsum("kii->ki", paths @ Q @ paths.conj().mT + twin.R).real.squeeze()
