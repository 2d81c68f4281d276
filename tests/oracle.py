"""A dense Gaussian likelihood and a simulator for hand-written state-space models. Nothing here uses symgen."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov, solve_triangular


@dataclass
class System:
    """dx = A x + B u(t - delays) + noise of intensity W,  y = C x + D u(t - delays) + noise of covariance R."""

    A: object
    C: object
    R: object
    W: object = None
    B: object = None
    D: object = None
    delays: object = None
    inputs: object = None  # the column of u behind each column of B
    hold: str = "zoh"

    def __post_init__(self):
        self.A, self.C = np.atleast_2d(self.A).astype(float), np.atleast_2d(self.C).astype(float)
        n, r = len(self.A), len(self.C)
        self.R = np.diag(np.atleast_1d(self.R)) if np.ndim(self.R) < 2 else np.array(self.R)
        self.W = np.zeros((n, n)) if self.W is None else np.atleast_2d(self.W)
        self.B = np.zeros((n, 0)) if self.B is None else np.reshape(self.B, (n, -1))
        m = self.B.shape[1]
        self.D = np.zeros((r, m)) if self.D is None else np.reshape(self.D, (r, m))
        self.delays = np.zeros(m) if self.delays is None else np.atleast_1d(self.delays)
        self.inputs = range(m) if self.inputs is None else self.inputs
        self.step = cache(self._step)

    def _step(self, h):
        """Transition, noise covariance, and responses to a unit step and ramp, by Van Loan's exponentials."""
        n, m = self.B.shape
        if np.abs(np.linalg.eigvals(self.A)).max() * h > 2:
            F, Q, step, ramp = self.step(h / 2)
            return F @ F, Q + F @ Q @ F.T, step + F @ step, ramp + F @ ramp + step * h / 2
        size = np.abs(self.W).max() or 1
        E = expm(np.block([[-self.A, self.W / size], [0 * self.A, self.A.T]]) * h)
        big = np.zeros((n + 2 * m, n + 2 * m))
        big[:n, :n], big[:n, n : n + m], big[n : n + m, n + m :] = self.A, self.B, np.eye(m)
        G = expm(big * h)
        return G[:n, :n], E[n:, n:].T @ E[:n, n:] * size, G[:n, n : n + m], G[:n, n + m :]

    def stationary(self):
        return solve_continuous_lyapunov(self.A, -self.W)

    def response(self, t, u):
        """The output from rest. Before the record, an input keeps its first value."""
        y = np.zeros((len(t), len(self.C)))
        for c, (delay, column) in enumerate(zip(self.delays, self.inputs)):
            values, knots = np.reshape(u, (len(t), -1))[:, column], t + delay
            grid = np.unique(np.r_[t, knots[knots < t[-1]]])
            if self.hold == "foh":
                level = np.interp(grid, knots, values)
            else:
                level = values[np.maximum(np.searchsorted(knots, grid, "right") - 1, 0)]
            x = np.zeros((len(grid), len(self.A)))
            for k, h in enumerate(np.diff(grid)):
                F, _, step, ramp = self.step(float(f"{h:.12e}"))
                slope = (level[k + 1] - level[k]) / h if self.hold == "foh" else 0
                x[k + 1] = F @ x[k] + step[:, c] * level[k] + ramp[:, c] * slope
            at = np.searchsorted(grid, t)
            y += x[at] @ self.C.T + np.outer(level[at], self.D[:, c])
        return y

    def moments(self, t, stationary, yerr=None):
        """The covariance of all outputs, and their response to the initial state."""
        n, r, count = len(self.A), len(self.C), len(t)
        P, free = self.stationary() if stationary else np.zeros((n, n)), np.eye(n)
        cross, cov, start = np.zeros((n, 0)), np.zeros((count * r, count * r)), []
        for k in range(count):
            if k:
                F, Q, _, _ = self.step(t[k] - t[k - 1])
                P, cross, free = F @ P @ F.T + Q, F @ cross, F @ free
            cross = np.hstack([cross, P @ self.C.T])
            cov[k * r : (k + 1) * r, : (k + 1) * r] = self.C @ cross
            start.append(self.C @ free)
        cov = np.tril(cov) + np.tril(cov, -1).T + np.kron(np.eye(count), self.R)
        return cov + (0 if yerr is None else np.diag(np.ravel(yerr) ** 2)), np.vstack(start)

    def loglike(self, t, y, u=None, offset=0.0, stationary=True, yerr=None):
        """With stationary=False the initial state is a constant, maximised over."""
        e = (np.reshape(y, (len(t), -1)) - offset - self.response(t, u)).ravel()
        cov, start = self.moments(t, stationary, yerr)
        seen = ~np.isnan(e)
        L = np.linalg.cholesky(cov[np.ix_(seen, seen)])
        e, start = solve_triangular(L, e[seen], lower=True), solve_triangular(L, start[seen], lower=True)
        if not stationary:
            start = start / np.linalg.norm(start, axis=0)
            e = e - start @ np.linalg.lstsq(start, e, rcond=None)[0]
        return -(e @ e + len(e) * np.log(2 * np.pi)) / 2 - np.log(np.diag(L)).sum()

    def simulate(self, t, u=None, seed=0, stationary=True, x0=None):
        rng, n = np.random.default_rng(seed), len(self.A)

        def factor(Q):
            size = np.sqrt(np.diag(Q)) + 1e-300
            values, vectors = np.linalg.eigh(Q / size / size[:, None])
            return size[:, None] * vectors * np.sqrt(np.maximum(values, 0))

        kicks = cache(lambda h: factor(self.step(h)[1]))
        x, normal = np.zeros((len(t), n)), rng.standard_normal((len(t), n))
        x[0] = x0 if x0 is not None else factor(self.stationary()) @ normal[0] if stationary else 0
        for k, h in enumerate(np.diff(t), 1):
            h = float(f"{h:.10e}")
            x[k] = self.step(h)[0] @ x[k - 1] + kicks(h) @ normal[k]
        return (
            x @ self.C.T + self.response(t, u) + rng.standard_normal((len(t), len(self.C))) @ factor(self.R).T
        )


def transfer(top, bottom):
    """A, b, c and d of a transfer function in controllable form; coefficients from the highest power down."""
    top, bottom = np.atleast_1d(top) / bottom[0], np.array(bottom) / bottom[0]
    n = len(bottom) - 1
    top = np.r_[np.zeros(n + 1 - len(top)), top]
    A = np.eye(n, k=1)
    A[-1] = -bottom[:0:-1]
    return A, np.eye(n)[-1], (top - top[0] * bottom)[:0:-1], top[0]


def noise_driven(top, bottom, R, Q=1.0):
    A, b, c, _ = transfer(top, bottom)
    return System(A, c, R, W=Q * np.outer(b, b))


def input_driven(top, bottom, R, delay=0.0, hold="zoh", Q=0.0):
    A, b, c, d = transfer(top, bottom)
    return System(A, c, R, W=Q * np.outer(b, b), B=b, D=d, delays=delay, hold=hold)


def gradient(function, theta, names, sizes):
    """Sixth-order central differences."""
    weights = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}

    def change(name, h):
        return function(theta | {name: theta[name] + h}) - function(theta | {name: theta[name] - h})

    return np.array(
        [sum(w * change(name, k * h) for k, w in weights.items()) / h for name, h in zip(names, sizes)]
    )
