"""Model structures and records drawn at random: a spec's table beside a state-space twin. Nothing here uses symgen.

A signal is a sum of sections. A section is one denominator, through which each of its terms passes a source: a
measured input with a delay, a noise, or another signal. The spec writes every term out as a formula in s. The twin
gives each section its own states, and connects them by solving for the signals.
"""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from oracle import System

MAX_STATES = 7
SAMPLINGS = ("even", "gaps", "yerr", "ticks", "uneven")


class Term(NamedTuple):
    top: list  # coefficients from the highest power down, each a number or a parameter's name
    source: str
    delay: object = 0


class Section(NamedTuple):
    bottom: list
    terms: list


@dataclass
class Run:
    t: np.ndarray
    dt: float
    y: np.ndarray
    u: np.ndarray | None
    yerr: np.ndarray | None
    offset: np.ndarray
    even: bool

    def head(self, samples):
        t, y, u, yerr = (a if a is None else a[:samples] for a in (self.t, self.y, self.u, self.yerr))
        dt = self.dt if self.even else float(np.median(np.diff(t)))
        return Run(t, dt, y, u, yerr, self.offset, self.even)


def polynomial(coefficients):
    powers = ["", "*s", *(f"*s^{k}" for k in range(2, len(coefficients)))]
    return "(" + " + ".join(f"{c}{power}" for c, power in zip(coefficients[::-1], powers) if c != 0) + ")"


class Structure:
    """`table` is the spec, `theta` has the true values, and `system` builds the twin."""

    def __init__(self, seed):
        self.seed = seed
        for attempt in count():
            self.rng = np.random.default_rng([seed, attempt])
            self._draw(np.random.default_rng(seed))
            if self._sound():
                break

    def _chance(self, probability):
        return self.rng.random() < probability

    def _pick(self, options):
        return options[self.rng.integers(len(options))]

    def _parameter(self, stem, value, **keys):
        name = f"{stem}{len(self.theta)}"
        self.theta[name], self.parameters[name] = float(value), keys
        return name

    def _rate(self):
        """Poles stand apart, so that the data tell all initial states apart to many digits."""
        return self.rates.pop() * self.rng.uniform(0.93, 1.07) if self.rates else 1 / self.dt

    def _bottom(self, order):
        if order == 0:
            return [1]
        if order <= 2 and not self.integrator and self._chance(0.15):
            self.integrator = True
            return [*self._bottom(order - 1), 0]
        if order == 1 and self._chance(0.5):
            return [self._parameter("tau", 1 / self._rate(), min=0), 1]
        product = [1]
        for _ in range(order // 2):
            wn, zeta = self._rate(), self.rng.uniform(0.15, 0.9)
            product = np.polymul(product, [1, 2 * zeta * wn, wn**2])
        product = np.polymul(product, [1, self._rate()] if order % 2 else [1])
        return [1, *(self._parameter("a", a, min=0) for a in product[1:])]

    def _top(self, bottom, direct, size=1.0):
        """A numerator that gives a gain of about `size`."""
        values = np.abs(self._numbers(bottom, self.theta))
        if not values[-1]:
            values[-1] = values[-2] * 0.1 / self.dt
        zeros = len(bottom) - 1 if direct else self.rng.integers(max(len(bottom) - 1, 1))
        factors = size * self.rng.uniform(0.4, 1.6, zeros + 1) * self.rng.choice([-1, 1], zeros + 1)
        return [self._parameter("b", b) for b in values[-zeros - 1 :] * factors]

    def _delay(self):
        kind = self._pick(["none"] * 3 + ["fraction"] * 3 + ["whole", "fixed", "literal", "again"])
        if kind == "none" or (kind == "again" and not self.delays):
            return 0
        if kind == "again":
            return self._pick(list(self.delays))
        whole = kind == "whole" or (kind != "fraction" and self._chance(0.5))
        samples = self._pick([0, 0, 1, 2, 3, 5, 8]) + (1 if whole else self.rng.uniform(0.1, 0.9))
        value = delay = round(samples * self.dt, 8)  # as a user would type it
        if kind != "literal":
            delay = self._parameter("L", value, **({"fixed": value} if kind == "fixed" else {"min": 0}))
        self.delays[delay] = whole
        return delay

    def _noise(self, kind):
        name = f"{'w' if kind == 'intensity' else 'v'}{len(self.noises)}"
        level = self.rng.uniform(0.02, 0.2) * (self.dt if kind == "intensity" else 0.3)
        self.noises[name] = kind, self._parameter("Q" if kind == "intensity" else "R", level, min=0)
        return name

    def _add(self, signal, source, delay=0, direct=0.0, share=0.3, orders=(1, 1, 1, 1, 2, 2, 2, 3, 4)):
        """Pass a source to a signal, through a new denominator or one that the signal has."""
        sections = self.signals[signal]
        shared = [
            section
            for section in sections
            if len(section.bottom) > 1 and all(term[1:] != (source, delay) for term in section.terms)
        ]
        direct = self._chance(direct)
        if shared and self._chance(share):
            section = self._pick(shared)
        else:
            section = Section(self._bottom(0 if direct and self._chance(0.35) else self._pick(orders)), [])
            sections.append(section)
        section.terms.append(Term(self._top(section.bottom, direct), source, delay))

    def _plain(self, signal, source, gain=1):
        self.signals[signal].append(Section([1], [Term([gain], source)]))

    def _draw(self, outline):
        """`outline` makes the choices that stay the same over attempts, so that large structures stay common."""
        inputs, outputs = outline.choice([0, 1, 1, 1, 2, 2, 3]), outline.choice([1, 1, 1, 1, 1, 2, 2, 3])
        inner, self.dt = (
            outline.choice([0, 0, 0, 1, 1, 2]),
            float(outline.choice([0.1, 0.3, 0.125, 0.7, 0.03])),
        )
        self.theta, self.parameters, self.noises, self.delays, self.integrator = {}, {}, {}, {}, False
        self.rates = list(self.rng.permutation(np.geomspace(outline.choice([0.04, 0.2]), 2.2, 7)) / self.dt)
        self.holds = {f"u{k}": self._pick(["zoh", "foh"]) for k in range(inputs)}
        self.outputs, hidden = [f"y{k}" for k in range(outputs)], [f"x{k}" for k in range(inner)]
        self.signals = {name: [] for name in hidden + self.outputs}
        names = list(self.signals)
        for name in self.holds:
            for _ in range(self._pick([1, 1, 2, 2, 3])):
                self._add(self._pick(names), name, self._delay(), direct=0.45)
        for _ in range(outline.choice([0, 0, 1, 1, 2] if inputs else [1, 1, 2])):
            noise = self._noise("intensity")
            driven = [s for name in names for s in self.signals[name] if len(s.bottom) > 1]
            if driven and self._chance(0.35):  # with an input, or with another noise
                section = self._pick(driven)
                section.terms.append(Term(section.terms[0].top, noise))
                continue
            for name in self.rng.permutation(names)[: self._pick([1, 1, 2])]:
                self._add(str(name), noise, direct=0.2)
        for k, name in enumerate(hidden):
            for user in self.rng.permutation(names[k + 1 :])[: self._pick([1, 2])]:
                self._add(str(user), name, direct=0.6, orders=(1, 1, 2))
        if hidden and self._chance(0.3):  # feedback
            self._add(hidden[0], self._pick(hidden), share=0.7, orders=(1,))
        if outputs > 1 and self._chance(0.3):
            noise = self._noise(self._pick(["variance", "variance", "intensity"]))
            for name in self.outputs:
                self._plain(name, noise, self._pick([1, -1, 0.5]))
        for name in self.outputs:
            if outputs > 1 or not self.noises or self._chance(0.85):
                self._plain(name, self._noise("intensity" if self._chance(0.15) else "variance"))

    def _sound(self):
        """Whether every signal is driven, no pole is unstable, and every state shows in the outputs."""
        for name, sections in self.signals.items():  # by something that comes before it
            later = list(self.signals)[list(self.signals).index(name) :]
            if all(term.source in later for section in sections for term in section.terms):
                return False
        system = self.system()
        self.states, self.poles = len(system.A), np.linalg.eigvals(system.step(self.dt)[0])
        self.stable = np.abs(self.poles).max() < 0.995
        slow = self.poles[np.abs(self.poles) >= 0.995]
        if self.states > MAX_STATES or np.abs(slow - 1).max(initial=0) > 1e-12 or len(self.theta) > 24:
            return False
        self.sample_noise = bool(np.diag(system.R).all())
        if not self.sample_noise and (system.C @ system.step(self.dt)[1] @ system.C.T).min() < 1e-4:
            return False
        start = system.moments(np.arange(40) * self.dt, False)[1]
        size = np.linalg.norm(start, axis=0)
        return self.static or (size.all() and np.linalg.cond(start / size) < 3e3)

    @property
    def table(self):
        def text(section, term):
            delay = f"*exp(-{term.delay}*s)" if term.delay else ""
            return f"{polynomial(term.top)}/{polynomial(section.bottom)}{delay}*{term.source}"

        return {
            "outputs": self.outputs,
            "inputs": {name: {"hold": hold} for name, hold in self.holds.items()},
            "equations": {
                name: " + ".join(text(section, term) for section in sections for term in section.terms)
                for name, sections in self.signals.items()
            },
            "noise": {name: {kind: level} for name, (kind, level) in self.noises.items()},
            "parameters": self.parameters,
        }

    @staticmethod
    def _numbers(entries, theta):
        return np.array([theta.get(entry, entry) for entry in entries], float)

    def system(self, theta=None, dt=None):
        theta, dt = theta or self.theta, dt or self.dt
        sections = [(name, section) for name, sections in self.signals.items() for section in sections]
        terms = [term for _, section in sections for term in section.terms]
        channels = list(dict.fromkeys(term[1:] for term in terms if term.source in self.holds))
        n, m = sum(len(section.bottom) - 1 for _, section in sections), len(channels)
        keys = [*range(n), *channels, *((name, 0) for name in [*self.noises, *self.signals])]
        rates, signals, first = np.zeros((n, len(keys))), np.zeros((len(self.signals), len(keys))), 0
        for name, section in sections:  # in observer form
            bottom, row = self._numbers(section.bottom, theta), signals[list(self.signals).index(name)]
            own = slice(first, first + len(bottom) - 1)
            for term in section.terms:
                top = self._numbers([0] * (len(bottom) - len(term.top)) + term.top, theta) / bottom[0]
                row[keys.index(term[1:])] += top[0]
                rates[own, keys.index(term[1:])] += (top - top[0] * bottom / bottom[0])[1:]
            if len(bottom) > 1:
                rates[own, own] = np.eye(len(bottom) - 1, k=1)
                rates[own, first], row[first], first = -bottom[1:] / bottom[0], 1, own.stop
        known = len(keys) - len(signals)
        signals = np.linalg.solve(np.eye(len(signals)) - signals[:, known:], signals[:, :known])
        signals[np.abs(signals) < 1e-13] = 0
        A, B, G = np.hsplit(rates[:, :known] + rates[:, known:] @ signals, [n, n + m])
        C, D, direct = np.hsplit(signals[-len(self.outputs) :], [n, n + m])

        # A noise that reaches an output directly and also goes elsewhere needs a state to carry it.
        levels, R, fresh = np.zeros(len(self.noises)), np.zeros(len(C)), {}
        for k, (kind, level) in enumerate(self.noises.values()):
            white = kind == "intensity"
            levels[k] = theta[level] * white
            if np.count_nonzero(direct[:, k]) == 1 and not G[:, k].any():
                R += direct[:, k] ** 2 * theta[level] / (dt if white else 1)
            elif direct[:, k].any():
                fresh[len(G)] = None if white else theta[level]
                C, G = np.column_stack([C, direct[:, k]]), np.vstack([G, np.eye(len(levels))[k]])
        self.static = not len(G)
        if self.static:
            C, G, fresh = np.zeros((len(C), 1)), np.zeros((1, len(levels))), {0: 0.0}
        more = len(G) - n
        return System(
            np.pad(A, (0, more)),
            C,
            R,
            W=G * levels @ G.T,
            B=np.pad(B, ((0, more), (0, 0))) if m else None,
            D=D if m else None,
            delays=self._numbers([delay for _, delay in channels], theta),
            inputs=[list(self.holds).index(name) for name, _ in channels],
            hold=list(self.holds.values()),
            fresh=fresh,
            dt=dt,
        )

    def run(self, rng, sampling, samples, dt=None, quiet_start=False, initial="estimate"):
        """A record of the twin. With `quiet_start`, the inputs rest for longer than the longest delay.

        If the initial state is to be estimated, the first samples have no holes. A fast mode could die away in
        one, and how well its start is then fitted would be a matter of rounding.
        """
        head = 0 if initial == "stationary" else 12
        dt = dt or self.dt
        steps = np.ones(samples - 1)
        if sampling == "ticks":
            steps = rng.choice([1, 1, 1, 1, 1, 2, 3, 7], samples - 1)
            steps[:head] = 1
        if sampling == "uneven":
            steps = 0.05 + rng.exponential(1, samples - 1)
            steps[:head] = steps[:head].clip(max=0.9)
            steps, dt = steps / np.median(steps), 1.013 * dt  # so that no delay is exactly an interval
        t, system, u = np.r_[0, np.cumsum(steps)] * dt, self.system(dt=dt), None
        if self.holds:
            u = 0.5 + rng.normal(size=(samples, len(self.holds)))
            u[:, 0] = u[:, 0].repeat(rng.choice([1, 3]))[:samples]
            if quiet_start:
                u[t <= system.delays.max() + 8 * dt] = u[0]
        x0 = None if self.stable else 0.3 * rng.normal(size=len(system.A))
        offset, yerr = rng.normal(size=len(self.outputs)), None
        y = system.simulate(t, u, rng.integers(1 << 30), self.stable, x0)
        if sampling == "yerr":
            yerr = rng.uniform(0.03, 0.3, y.shape)
            y += yerr * rng.normal(size=y.shape)
        if sampling == "gaps" and samples > 1000:  # far apart, so that the gain settles between them
            y[rng.integers(20, 60), 0] = y[-40:-35] = np.nan
        elif sampling == "gaps":
            missing = rng.random(y.shape) < 0.15
            missing[:head] = False
            y[missing] = y[30:38] = np.nan
        return Run(t, dt, y, u, yerr, offset, sampling not in ("ticks", "uneven"))
