"""Starts, the most promising first: black-box fits mapped onto the family, then variations on the best so far."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from symgen.initialise.blackbox import Response, Spectrum, Target, response_target, spectrum_target
from symgen.initialise.delays import likely_delays
from symgen.initialise.family import Family
from symgen.initialise.rational import FASTEST, Equations, Poles, Rational, mirrored, order_of, trimmed
from symgen.initialise.signals import lines, signals
from symgen.initialise.subspace import subspace_poles
from symgen.objectives.time_domain import TimeObjective

FINE, COARSE = 0.02, 0.05  # the relative width of a band of frequencies


class BlackBox(NamedTuple):
    """A black-box model. `response` is None without a measured input."""

    response: Response | None
    equations: Equations
    fit: Rational


class Proposal(NamedTuple):
    """A black box, and how to map it onto the family."""

    box: BlackBox
    release: bool = True  # the poles need not stay where the black box has them
    vary: bool = False  # chance decides what is open
    hints: np.ndarray | None = None


class Proposer:
    def __init__(self, objective: TimeObjective, samples: int, thorough: bool) -> None:
        self.objective, self.kernel = objective, objective.kernel
        self.family = objective.parameters.remembered(self.kernel, Family)
        records, first = list(objective.runs.records), objective.runs.spans[0].first
        lead = first * records[0].dt if records[0].times is None else float(records[0].times[first])
        self.runs = runs = signals(records, samples, objective.runs.regular, lead)
        self.dt, self.inputs = runs[0].dt, len(runs[0].u)
        self.slowest = 2 * math.pi / runs[0].y.shape[1]
        self.order = len(self.family.states[self.inputs > 0])
        self.samples, self.width = samples, FINE if thorough or self.order > 2 else COARSE
        self.random = random.Random(0)
        self.sizes = [math.sqrt(v) or 1.0 for v in objective.runs.variances]
        self.sizes += [
            math.sqrt(max(run.u[k] @ run.u[k] / run.u.shape[1] for run in runs)) or 1.0
            for k in range(self.inputs)
        ]
        self.delays: list[tuple[int, ...]] = [(0,) * self.inputs]
        if self.inputs:
            self._Y, self._responses = [lines(run.y) for run in runs], dict[tuple[int, ...], Response]()
            if any(self.kernel.facts.delayed):
                known = self._delays_at(self.family.within(self.family.reference))
                self.delays = [tuple(0 if k in self.family.late else int(d) for k, d in enumerate(known))]
            if self.family.late:
                self.delays = likely_delays(self.response, self.delays[0], self.family.late, self.order)
        else:
            self.spectrum = Spectrum(
                [run.y for run in runs], [run.dt / self.dt for run in runs], 1.5 * self.width
            )

    def thorough(self, samples: int) -> "Proposer":
        """One that looks closely at this many samples."""
        return (
            self if (samples, FINE) == (self.samples, self.width) else Proposer(self.objective, samples, True)
        )

    def _delays_at(self, theta: np.ndarray) -> list[float]:
        """For each input, in samples."""
        kernel, longest = self.kernel, self.runs[0].y.shape[1]
        delays = np.clip(np.nan_to_num(kernel.continuous(theta, self.dt).delays / self.dt), 0, longest)
        own = dict(zip(kernel.facts.channels, delays.tolist()))
        return [own.get(k, 0) for k in range(self.inputs)]

    def response(self, delays: tuple[int, ...]) -> Response:
        if delays not in self._responses:
            if len(self._responses) * self._Y[0].size > 1 << 20:
                self._responses.clear()
            self._responses[delays] = Response(self.runs, self._Y, delays, self.width)
        return self._responses[delays]

    def black_box(self, delays: tuple[int, ...], extra: int = 0, stable: bool = True) -> BlackBox:
        """A fit of the family's order, reached from one with `extra` more poles."""
        response = self.response(delays) if self.inputs else None
        equations = response.equations if response else self.spectrum.equations
        fit = equations.fit_order(self.order + extra, stable)
        if response and self.kernel.facts.noises:
            for _ in range(2):
                equations = response.whitened(response.noise(fit))
                fit = equations.fit(fit.poles, stable=stable)
        return BlackBox(response, equations, equations.pruned(fit, self.order, stable) if extra else fit)

    def _moving(self, poles: Poles, driven: bool) -> Poles:
        """Slowest first, and without those that stand for the family's integrators."""
        return trimmed(sorted(poles, key=abs, reverse=True), self.family.order(driven))[::-1]

    def _target(self, box: BlackBox, vary: bool, linear: Sequence[bool]) -> tuple[Target, Poles, Poles]:
        """With the poles that the inputs drive, and the others."""
        response, equations, fit = box
        if response is None:
            return spectrum_target(self.spectrum, fit, self.dt), [], self._moving(fit.poles, False)
        noise, others = None, list[complex]()
        if self.kernel.facts.noises:
            spectrum, order = response.noise(fit), len(self.family.states[False])
            noise = spectrum.bands.angles, spectrum.power
            if order:
                colour = spectrum.equations.fit_order(order)
                if vary and self.random.random() < 0.5:
                    colour = spectrum.equations.fit(self._changed(colour.poles), self.random.choice((0, 4)))
                noise = noise[0], np.maximum(abs(colour.response[:, 0]) ** 2, 0.02 * spectrum.power)
                others = self._moving(colour.poles, False)
        target = response_target(response, equations, fit, linear, self.family.direct, noise)
        return target, self._moving(fit.poles, True), others

    def mapped(self, proposal: Proposal, linear: Sequence[bool]) -> np.ndarray:
        """The parameters at which the family, under these holds, resembles a black box."""
        family, chance, (box, release, vary, hints) = self.family, self.random, proposal
        target, driven, others = self._target(box, vary, linear)
        poles = driven or others or [0.3 + 0j]
        rate = math.exp(sum(math.log(abs(pole) + 0.01 * self.slowest) for pole in poles) / len(poles))
        theta = family.natural([rate / self.dt, *self.sizes])
        if vary:
            chance.shuffle(driven)
            chance.shuffle(others)
            reach = 1.0
            if not family.dimensional and chance.random() < 0.5:
                theta, reach = family.reference.copy(), chance.choice((1, 1, 3, 10))
            theta *= [math.exp(chance.gauss(0, reach)) for _ in theta]
            if chance.random() < 0.25:
                theta[family.signed] *= [chance.choice((-1, 1)) for _ in family.signed]
        if hints is not None:
            theta = np.where(np.isnan(hints[: len(theta)]), theta, hints[: len(theta)])
        theta = family.within(theta)
        coefficients = family.coefficients(driven, others, self.dt)
        if not family.match(theta, target, coefficients, release, hints) and not family.dimensional:
            theta = family.within(family.reference)
            family.match(theta, target, coefficients, release, hints)
        if release and self.order > 2 and all(pole.real < 0 for pole in driven):
            # A pole may have crossed the axis, which a spectrum does not show.
            ends = [self.poles_at(theta, kind) for kind in (True, False)]
            if any(pole.real > 0 for pole in ends[0] + ends[1]):
                driven, others = (self._moving(mirrored(ends[not kind]), kind) for kind in (True, False))
                family.match(theta, target, family.coefficients(driven, others, self.dt), False, hints)
        return theta

    def first(self) -> BlackBox:
        if self.inputs or len(self.runs[0].y) == 1:
            return self.black_box(self.delays[0])
        return self._subspace(0)

    def _subspace(self, extra: int) -> BlackBox:
        equations = self.spectrum.equations
        fit = equations.fit(subspace_poles(self.runs[0].y, self.order + extra), 0)
        if order_of(fit.poles) < self.order:
            return self.black_box((), extra)
        return BlackBox(None, equations, equations.pruned(fit, self.order) if extra else fit)

    def planned(self, with_first: bool) -> Iterator[Proposal]:
        """The other black-box fits."""
        delays = self.delays[0]
        if with_first:
            yield Proposal(self.first())
        yield Proposal(self.black_box(delays, 2))
        if not self.inputs:
            yield Proposal(self._subspace(0) if len(self.runs[0].y) == 1 else self.black_box(delays))
        else:
            unstable = self.black_box(delays, 0, False)
            if any(pole.real > 0 for pole in unstable.fit.poles):
                yield Proposal(unstable)
        yield Proposal(self.first(), release=False)
        for other in self.delays[1:]:
            yield Proposal(self.black_box(other))
        yield Proposal(self.black_box(delays, 4), release=False)
        yield Proposal(self.black_box(delays, 2 + self.order // 2 * 2), vary=True)

    def _size(self) -> float:
        return self.slowest * (3 / self.slowest) ** self.random.random() ** 0.7

    def _changed(self, poles: Poles, peaks: list[float] | None = None) -> Poles:
        """With one pole or pair, or now and then more, drawn anew."""
        chance, order = self.random, order_of(poles)
        kept = chance.sample(poles, len(poles))
        while kept and (order_of(kept) > order - 2 or chance.random() < 0.2):
            kept.pop()
            if chance.random() < 0.3:
                break
        while (room := order - order_of(kept)) > 0:
            if room == 1 or chance.random() < 0.25:
                kept.append(complex(-self._size()))
                continue
            size, way = self._size(), chance.random()
            if peaks and way < 0.4:
                size = chance.choice(peaks)
            elif poles and way < 0.6:
                size = min(max(abs(chance.choice(poles)), self.slowest) * math.exp(chance.gauss(0, 0.5)), 3)
            zeta = 0.02 * 40 ** chance.random()
            kept.append(size * complex(-zeta, math.sqrt(1 - zeta * zeta)))
        return kept

    def varied(self, theta: np.ndarray, peaks: list[float]) -> np.ndarray | Proposal:
        """A start that keeps some of theta's poles. `peaks` are frequencies at which it leaves much unexplained."""
        family, chance, driven = self.family, self.random, self.inputs > 0
        if chance.random() < 0.1:
            reach = chance.choice((0.3, 1))
            moved = theta[: len(family.fixed)] * [math.exp(chance.gauss(0, reach)) for _ in family.fixed]
            if all(len(block.states) <= 2 for block in family.blocks):  # a longer one would turn unstable
                return family.within(moved)
        poles = self.poles_at(theta, driven)
        delays = self.delays[0]
        if family.late:
            near = (d * math.exp(chance.gauss(0, 0.2)) + chance.gauss(0, 1) for d in self._delays_at(theta))
            moved = tuple(int(max(d, 0)) if k in family.late else delays[k] for k, d in enumerate(near))
            delays = chance.choice([moved, moved, chance.choice(self.delays)])
        stable = all(pole.real <= 0 for pole in poles) or chance.random() < 0.3
        if stable:
            poles = mirrored(poles)
        response, equations = self._equations(delays, poles)
        fit = equations.fit(self._changed(poles, peaks), chance.choice((0, 0, 3)), stable)
        return Proposal(BlackBox(response, equations, fit), chance.random() < 0.4, True)

    def _equations(self, delays: tuple[int, ...], poles: Poles) -> tuple[Response | None, Equations]:
        """Weighted, if the family has a disturbance, by the inverse of what a fit with these poles leaves."""
        if not self.inputs:
            return None, self.spectrum.equations
        response = self.response(delays)
        if not self.kernel.facts.noises:
            return response, response.equations
        return response, response.whitened(response.noise(response.equations.fit(poles, 0)))

    def poles_at(self, theta: np.ndarray, driven: bool) -> Poles:
        """Of the blocks that an input drives, or of the others."""
        F = self.kernel.continuous(theta, self.dt).F * self.dt
        states = self.family.states[driven]
        if not states or not np.isfinite(F).all():
            return []
        poles = np.linalg.eigvals(F if len(states) == len(F) else F[np.ix_(states, states)]).tolist()
        return [complex(min(max(p.real, -FASTEST), FASTEST), min(p.imag, 3)) for p in poles if p.imag >= 0]

    def weakest(self, theta: np.ndarray) -> float:
        """About the nats that a black box with theta's poles loses with the pole, or pair, that matters least."""
        poles = self.poles_at(theta, self.inputs > 0)
        delays = tuple(map(int, self._delays_at(theta))) if self.family.late else self.delays[0]
        equations, stable = self._equations(delays, poles)[1], not self.inputs
        whole = equations.fit(poles, 0).cost
        if self.inputs:
            freed = equations.fit(poles, 2, stable)
            moved = any(min(abs(new - old) for new in freed.poles) > 0.15 * abs(old) for old in poles)
            if moved and (whole - freed.cost) * len(equations.angles) > 8 + self.order:
                return 0  # other poles would do much better
        losses = (
            equations.fit(poles[:k] + poles[k + 1 :], 2, stable).cost - whole for k in range(len(poles))
        )
        return math.expm1(min([*losses, 50])) * len(equations.angles) * (1 if self.inputs else 0.6)
