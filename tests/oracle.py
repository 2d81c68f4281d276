"""A dense Gaussian likelihood and a simulator for hand-written state-space models. Nothing here uses symgen."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov, solve_discrete_are, solve_triangular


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
    hold: object = "zoh"  # or one for each column of u
    # States that hold one sample's noise: the mean over the last interval of what drives them (None), or else a
    # draw with the given variance. The interval before the first sample is dt.
    fresh: dict = field(default_factory=dict)
    dt: float = None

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
        self.fastest = np.abs(np.linalg.eigvals(self.A)).max()
        self.flow, self.step = cache(self._flow), cache(self._step)

    def _step(self, h):
        F, Q, step, ramp = (a.copy() for a in self.flow(h))
        for k, variance in self.fresh.items():
            F[k, k] = 0
            Q[k] /= h
            Q[:, k] /= h
            Q[k, k] += variance or 0
        return F, Q, step, ramp

    def _flow(self, h):
        """Transition, noise covariance, and responses to a unit step and ramp, by Van Loan's exponentials."""
        n, m = self.B.shape
        if self.fastest * h > 2:
            F, Q, step, ramp = self.flow(h / 2)
            return F @ F, Q + F @ Q @ F.T, step + F @ step, ramp + F @ ramp + step * h / 2
        size = np.abs(self.W).max() or 1
        E = np.zeros((2 * n, 2 * n))
        E[:n, :n], E[:n, n:], E[n:, n:] = -self.A, self.W / size, self.A.T
        E = expm(E * h) if self.W.any() else 0 * E
        big = np.zeros((n + 2 * m, n + 2 * m))
        big[:n, :n], big[:n, n : n + m], big[n : n + m, n + m :] = self.A, self.B, np.eye(m)
        G = expm(big * h)
        return G[:n, :n], E[n:, n:].T @ E[:n, n:] * size, G[:n, n : n + m], G[:n, n + m :]

    def stationary(self):
        if not self.fresh:
            return solve_continuous_lyapunov(self.A, -self.W)
        F, Q, _, _ = self.step(self.dt)
        for _ in range(20):
            F, Q = F @ F, Q + F @ Q @ F.T
        return Q

    def steady(self, extra=0.0):
        """The covariance of the steady-state predictor's error, with `extra` variance on each output."""
        F, Q, _, _ = self.step(self.dt)
        R, P = self.R + np.eye(len(self.C)) * extra, Q
        if not Q.any():
            return Q
        if np.abs(np.linalg.eigvals(F)).max() < 1 - 1e-9:
            P = solve_discrete_are(F.T, self.C.T, (Q + Q.T) / 2, R)
        for _ in range(20_000):  # from below, this also serves an integrator that no noise reaches
            gain = F @ P @ self.C.T @ np.linalg.inv(self.C @ P @ self.C.T + R)
            closed, last = F - gain @ self.C, P
            P = closed @ P @ closed.T + gain @ R @ gain.T + Q
            if np.abs(P - last).max() < 1e-14 * np.abs(P).max():
                return P
        raise ArithmeticError("the Riccati equation did not settle")

    def forgetting(self):
        """The factor by which the steady-state predictor's slowest transient falls in a step."""
        F, P = self.step(self.dt)[0], self.steady()
        gain = F @ P @ self.C.T @ np.linalg.inv(self.C @ P @ self.C.T + self.R)
        return np.abs(np.linalg.eigvals(F - gain @ self.C)).max()

    def response(self, t, u):
        """The output from rest. Before the record, an input keeps its first value."""
        y = np.zeros((len(t), len(self.C)))
        for c, (delay, column) in enumerate(zip(self.delays, self.inputs)):
            values, knots = np.reshape(u, (len(t), -1))[:, column], t + delay
            linear = (self.hold if isinstance(self.hold, str) else self.hold[column]) == "foh"
            near = t[np.minimum(np.searchsorted(t, knots - 1e-12 * (delay + knots - t[0])), len(t) - 1)]
            whole = np.abs(near - knots) < 1e-12 * (delay + knots - t[0])  # samples, but for rounding
            knots = np.where(whole & (delay > 0), near, knots)
            grid = np.unique(np.r_[t, knots[knots < t[-1]]])
            if linear:
                level = np.interp(grid, knots, values)
            else:
                level = values[np.maximum(np.searchsorted(knots, grid, "right") - 1, 0)]
            x, lengths = np.zeros((len(grid), len(self.A))), np.diff(grid)
            distinct, which = np.unique(lengths, return_inverse=True)
            flows = [self.flow(float(f"{h:.12e}")) for h in distinct]
            F, _, step, ramp = (np.array(part)[which] for part in zip(*flows))
            slope = np.diff(level) / lengths * linear
            for k, push in enumerate(step[..., c] * level[:-1, None] + ramp[..., c] * slope[:, None]):
                x[k + 1] = F[k] @ x[k] + push
            at = np.searchsorted(grid, t)
            y += x[at] @ self.C.T + np.outer(level[at], self.D[:, c])
        return y

    def moments(self, t, stationary, yerr=None, spread=0.0):
        """The covariance of all outputs, and their response to the initial state.

        Unless it is stationary, that state has the covariance `spread` about its unknown mean.
        """
        n, r, count = len(self.A), len(self.C), len(t)
        P, free = self.stationary() if stationary else np.zeros((n, n)) + spread, np.eye(n)
        cross, cov, start = np.zeros((n, 0)), np.zeros((count * r, count * r)), []
        for k in range(count):
            if k:
                F, Q, _, _ = self.step(t[k] - t[k - 1])
                P, cross, free = F @ P @ F.T + Q, F @ cross, F @ free
            cross = np.hstack([cross, P @ self.C.T])
            cov[k * r : (k + 1) * r, : (k + 1) * r] = self.C @ cross
            cov[k * r : (k + 1) * r, k * r : (k + 1) * r] += self.R
            start.append(self.C @ free)
        cov = np.where(np.tri(len(cov), dtype=bool), cov, cov.T)
        cov[np.diag_indices_from(cov)] += 0 if yerr is None else np.ravel(yerr) ** 2
        return cov, np.vstack(start)

    def whitened(self, t, y, u, offset, stationary, yerr, spread):
        """Which outputs are seen, their Cholesky factor, and the whitened residuals and responses to the start."""
        e = (np.reshape(y, (len(t), -1)) - offset - self.response(t, u)).ravel()
        cov, start = self.moments(t, stationary, yerr, spread)
        seen = ~np.isnan(e)
        L = np.linalg.cholesky(cov[np.ix_(seen, seen)])
        return seen, L, solve_triangular(L, e[seen], lower=True), solve_triangular(L, start[seen], lower=True)

    def loglike(self, t, y, u=None, offset=0.0, stationary=True, yerr=None, spread=0.0):
        """With stationary=False the initial state is a constant, maximised over."""
        _, L, e, start = self.whitened(t, y, u, offset, stationary, yerr, spread)
        if not stationary:
            e = e - start @ least_squares(start, e)
        return -(e @ e + len(e) * np.log(2 * np.pi)) / 2 - np.log(np.diag(L)).sum()

    def ipi(self, t, y, u, offset, horizons, weights, blocks=False, yerr=None):
        """The sum of |eps|^2, minimised over the steady predictor's first state, and the number of windows.

        An output less its prediction from before a window is the part that the window's own innovations make.
        """
        spread = self.steady(0 if yerr is None else yerr[0] ** 2)
        seen, L, e, start = self.whitened(t, y, u, offset, False, yerr, spread)
        time, output = np.divmod(np.flatnonzero(seen), len(self.C))
        white, rows, p = np.column_stack([e, start]), [], max(horizons)
        for first in range(len(t) - p, -1, -p if blocks else -1):
            own = slice(*np.searchsorted(time, [first, first + p]))
            kept = time[own] - first < np.array(horizons)[output[own]]
            rows.append((np.sqrt(weights[output[own], None]) * L[own, own] @ white[own])[kept])
        eps = np.vstack(rows)
        return np.sum((eps[:, 0] - eps[:, 1:] @ least_squares(eps[:, 1:], eps[:, 0])) ** 2), len(rows)

    def indices(self):
        """The partial observability indices of the continuous model, which also hold for short intervals."""
        F, rows, counts = self.A * self.dt, [], [0] * len(self.C)
        for k in self.fresh:  # symgen counts each as a mode with some pole of its own
            F[k, k] = -0.9 / (2 + k)
        for k in range(len(F)):
            for j, row in enumerate(self.C @ np.linalg.matrix_power(F, k)):
                if counts[j] == k and np.linalg.matrix_rank([*rows, row], 1e-11) > len(rows):
                    rows.append(row)
                    counts[j] += 1
        return counts

    def conditional(self, t, y, u, offset, lag, stationary=True, yerr=None, spread=0.0, centred=False):
        """The mean and variance of each output without its own sample noise, from the samples up to `lag` before.

        A start that is not stationary has the mean that suits the whole record best, or 0 if it is `centred`.
        """
        seen, L, e, white = self.whitened(t, y, u, offset, stationary, yerr, spread)
        cov, start = self.moments(t, stationary, None, spread)
        x0 = np.zeros(len(self.A)) if stationary or centred else least_squares(white, e)
        cov, time = cov - np.kron(np.eye(len(t)), self.R), np.repeat(np.arange(len(t)), len(self.C))
        weights = solve_triangular(L, cov[seen], lower=True) * (time[seen, None] <= time - lag)
        mean = (start @ x0 + (e - white @ x0) @ weights).reshape(len(t), -1)
        variance = (np.diag(cov) - np.sum(weights**2, axis=0)).reshape(len(t), -1)
        return mean + offset + self.response(t, u), variance

    def simulate(self, t, u=None, seed=0, stationary=True, x0=None):
        rng, n = np.random.default_rng(seed), len(self.A)

        def factor(Q):
            size = np.sqrt(np.abs(np.diag(Q))) + 1e-15 * np.sqrt(np.abs(Q).max()) + 1e-300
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


def least_squares(columns, target):
    size = np.linalg.norm(columns, axis=0)
    size = np.where(size > 1e-14 * size.max(), size, np.inf)  # or it is only rounding
    return np.linalg.lstsq(columns / size, target, rcond=None)[0] / size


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


def gradient(function, theta, names, sizes, order=6):
    """Central differences."""
    weights = {2: {1: 1 / 2}, 4: {1: 2 / 3, 2: -1 / 12}, 6: {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}}[order]

    def change(name, h):
        return function(theta | {name: theta[name] + h}) - function(theta | {name: theta[name] - h})

    return np.array(
        [sum(w * change(name, k * h) for k, w in weights.items()) / h for name, h in zip(names, sizes)]
    )
