"""Descend from one start after another, for as long as the best optimum is in question."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symgen.initialise import checks, jumps, thresholds
from symgen.initialise.choices import Optimum, Solver, best_holds
from symgen.initialise.conventions import Symmetries, minimum_phase
from symgen.initialise.proposals import BlackBox, Proposal, Proposer
from symgen.initialise.thresholds import CLEARLY_BETTER, NEEDED_BY_A_POLE, POLE_MARGIN, SAME_OPTIMUM
from symgen.objectives.time_domain import TimeObjective


class Verdict(NamedTuple):
    """On an optimum."""

    patience: int  # how many starts in a row must bring nothing better; 0 if it is beyond question
    weak: bool = False  # some pole explains little
    delay: float = 0.0  # the longest that a black box suggests


class Search:
    """A multistart on one objective, which may change only in the holds of the `undecided` inputs.

    `theta` supplies the offsets. An `effort` below 1 gives up sooner.
    """

    best: Optimum

    def __init__(
        self, objective: TimeObjective, theta: np.ndarray, undecided: list[int], effort: float
    ) -> None:
        self.objective, self.theta, self.undecided, self.effort = objective, theta, undecided, effort
        self.samples = min(objective.head or objective.runs.longest, objective.runs.longest)
        self.solve = Solver(thresholds.TOL_IN_A_SEARCH, thresholds.STEPS if effort >= 1 else 20)
        self.found: list[Optimum] = []
        self.rank, self.aliased = math.inf, False
        self.tried = self.improved = 0  # starts so far, and when the best was found
        self.spent_before = objective.meter.work

    @cached_property
    def proposer(self) -> Proposer:
        """At first it looks at little of the record."""
        facts = self.objective.kernel.facts
        look = thresholds.FIRST_LOOK * (8 if any(facts.delayed) else 1 if facts.states <= 2 else 2)
        return Proposer(self.objective, min(self.samples, look), False)

    def _attempt(self, start: np.ndarray | Proposal, objective: TimeObjective | None = None) -> None:
        objective, theta = objective or self.objective, self.theta.copy()
        parameters = self.proposer.mapped(start, objective.linear) if isinstance(start, Proposal) else start
        theta[: len(parameters)] = parameters
        result = self.solve(objective, theta)
        for _ in range(round(3 * self.effort)):
            if result.converged or result.point.status or result.value > self.rank + 3:
                break
            result = self.solve(objective, result.theta)
        self.tried += 1
        rank = result.value + thresholds.UNCONVERGED * (not result.converged)
        if self.found and rank < self.rank - CLEARLY_BETTER and checks.lost_to_rounding(result):
            return
        aliased = rank < self.rank and checks.aliased(result)
        lead = self.rank - rank - CLEARLY_BETTER * aliased if self.found else math.inf
        if lead > SAME_OPTIMUM:
            self.improved = self.tried
            result = result if result.point.status else best_holds(result, self.undecided, self.solve)
        if lead > 2 * self.solve.tol:  # in a tie the earlier start stays, as it may be the user's
            self.best, self.objective, self.aliased = result, result.objective, aliased
            self.rank = (
                result.value + thresholds.UNCONVERGED * (not result.converged) + CLEARLY_BETTER * aliased
            )
        self.found.append(result)

    def _interpolated(self, first: BlackBox) -> None:
        """A delayed feedthrough jumps under one hold and glides under the other, so no optimum leads across."""
        for box in [first, *map(self.proposer.black_box, self.proposer.delays[1:3])]:
            held = [k for k in self.undecided if not self.objective.linear[k]]
            self._attempt(Proposal(box), self.objective.with_other_holds(held))

    def _across_jumps(self) -> None:
        """From cell to cell of a delayed feedthrough, for as long as that gains."""
        examined = -1
        while examined < self.improved and not self.best.point.status:
            examined = self.improved
            for theta in jumps.neighbours(self.best.objective, self.best.theta):
                self._attempt(theta)

    def _verdict(self) -> Verdict:
        best, facts = self.best, self.objective.kernel.facts
        states, full = facts.states, 4 + 6 * facts.states
        if not best.converged or self.aliased:
            return Verdict(10 + 8 * states)
        limit = 0.8 if states <= 2 else 3 if self.proposer.order == states else 0.5
        if checks.largest_relative_error(best) > limit:
            least = -math.inf
        else:
            least = math.inf if states <= 2 else self.proposer.weakest(best.theta)
        weak = least < NEEDED_BY_A_POLE
        if weak and not (states > thresholds.CHEAP_STATES and least > 0):
            return Verdict(full, weak)
        residuals, delayed = checks.Residuals(best), facts.delay_parameters and self.proposer.family.late
        if residuals.coloured() or (delayed and residuals.follow_input()):
            return Verdict(full if weak else 4 + 4 * states, weak)
        # A weak pole is in its best place if it explains more than the residuals offer elsewhere.
        lead = least - residuals.unexplained() if weak else math.inf
        return Verdict(0 if lead > POLE_MARGIN else 4 if lead > -POLE_MARGIN else full, weak)

    def _exhausted(self) -> bool:
        cost = self.objective.meter.work - self.spent_before
        enough = self.best.converged or self.tried > 3 * self.effort + 1
        return cost > thresholds.BUDGET * self.effort**2 and enough

    def _persist(self, planned: Iterator[np.ndarray | Proposal], patience: int) -> None:
        """The planned starts, then variations on the best. Under the likelihood, each new best is judged anew."""
        judged, peaks, mirrored = self.improved, None, None
        symmetries = self.objective.parameters.remembered(self.objective.kernel, Symmetries)
        while not self._exhausted():
            theta, defined = self.best.theta, not self.best.point.status
            if judged != self.improved:
                judged, peaks = self.improved, None
                patience = patience if self.objective.windows else self._verdict().patience
            if self.tried - self.improved >= patience * self.effort:
                return
            if symmetries.mirrors and mirrored != judged and defined:
                # With a zero on the wrong side, a descent can end against a bound.
                mirrored, twin = judged, minimum_phase(symmetries, theta, self.proposer.dt)
                if twin is not None and twin is not theta:
                    self._attempt(twin)
                    continue
            if (start := next(planned, None)) is None:
                if peaks is None:
                    peaks = checks.Residuals(self.best).peaks() if defined else []
                start = self.proposer.varied(theta, peaks)
            self._attempt(start)

    @np.errstate(all="ignore")
    def run(self, hints: np.ndarray | None, reached: np.ndarray | None) -> Verdict:
        """Leave in `best` the best optimum of the likelihood, roughly.

        `hints` has the parameters, then the derived quantities, with NaN where no start is given. `reached` is
        where a full start led.
        """
        if reached is not None:
            self._attempt(reached)
            if not self._verdict().patience:
                return Verdict(0)
        first = self.proposer
        box = first.first()
        if hints is not None:
            self._attempt(Proposal(box, hints=hints))
        if hints is None or self._verdict().patience:
            self._attempt(Proposal(box))
        self._across_jumps()
        verdict = self._verdict()
        if verdict.patience and self.undecided and first.family.late and first.family.direct is not None:
            self._interpolated(box)
            verdict = self._verdict()
        if not verdict.patience:
            return Verdict(0)
        self.proposer = first.thorough(self.samples)
        self._persist(self.proposer.planned(self.proposer is not first), verdict.patience)
        self._across_jumps()
        lags = [lag for delays in first.delays for lag in delays if lag < self.samples / 2]
        longest = max(lags, default=1) * first.dt if first.family.late else 0.0
        return verdict._replace(delay=longest) if (verdict := self._verdict()).patience else Verdict(0)

    @np.errstate(all="ignore")
    def under(self, other: Optimum, patience: int) -> np.ndarray:
        """The best optimum of another criterion, from one of its optima and the starts that served here."""
        rivals: list[Optimum] = []
        for end in sorted(self.found, key=lambda descent: descent.value):
            apart = not rivals or end.value > rivals[-1].value + SAME_OPTIMUM / 2
            if apart and end.value < self.rank + NEEDED_BY_A_POLE:
                rivals.append(end)
        search, starts = (
            Search(other.objective, self.theta, [], self.effort),
            [end.theta for end in rivals[1:12]],
        )
        search.proposer = self.proposer
        search._attempt(other.theta)
        search._attempt(Proposal(self.proposer.first(), release=False))
        search._persist(iter(starts), len(starts) + min(self.objective.kernel.facts.states**2, patience))
        return search.best.theta
