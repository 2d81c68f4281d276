"""Descend from one start after another, for as long as the best optimum is in doubt."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from symgen.estimate import choices
from symgen.estimate.conventions import Symmetries, minimum_phase
from symgen.estimate.optimise import Descent
from symgen.estimate.probes import remembered
from symgen.estimate.problem import Problem
from symgen.estimate.start import doubt
from symgen.estimate.start.proposals import Proposer, Sketch
from symgen.kernel.kernel import PREDICTOR, STATIONARY

FIRST_LOOK = 4096  # samples behind the first black box of a small family without a delay
STEPS = 30  # of a descent, before it must show that it may win
ROUGH = 0.02  # nats: the tolerance of these descents
SAME = 0.3  # nats between optima that count as one
ALIAS = 10  # nats by which a pole beyond the Nyquist frequency must be better
NEEDED = 25  # nats: a pole that explains less may be fitting noise
LEAD = 3  # nats: about the error of that figure
CHEAP = 4  # states, up to which any weak pole gets a full search
BUDGET = 2e9  # about the nanoseconds after which no further start is tried


class Search:
    """`theta` supplies the offsets. The holds of the `undecided` inputs are left at what fits best.

    An `effort` below 1 gives up sooner.
    """

    best: Descent

    def __init__(self, problem: Problem, theta: np.ndarray, undecided: list[int], effort: float) -> None:
        self.effort = effort
        self.problem, self.theta, self.undecided = problem, theta, undecided
        self.samples = min(problem.c.limit or problem.runs.longest, problem.runs.longest)
        self.weak = False
        self.doubted = 0  # the patience that the final optimum calls for
        self._begin()

    def _begin(self) -> None:
        self.found: list[Descent] = []
        self.rank, self.aliased = math.inf, False
        self.tried = self.improved = 0  # starts so far, and when the best was found
        self.spent_before = self.problem.work

    @cached_property
    def proposer(self) -> Proposer:
        """At first it looks at little of the record."""
        facts = self.problem.kernel.facts
        look = FIRST_LOOK * (8 if any(facts.delayed) else 1 if facts.states <= 2 else 2)
        return Proposer(self.problem, min(self.samples, look), False)

    def _attempt(self, parameters: np.ndarray) -> None:
        problem, theta = self.problem, self.theta.copy()
        theta[: len(parameters)] = parameters
        solve = partial(choices.settled, problem, tol=ROUGH, max_iter=STEPS if self.effort >= 1 else 20)
        result = solve(theta)
        for _ in range(round(3 * self.effort)):
            if result.converged or result.point.status or result.point.value > self.rank + 3:
                break
            result = solve(result.point.theta)
        self.tried += 1
        rank = result.point.value + 2 * (not result.converged)
        if self.found and rank < self.rank - 10 and doubt.illusory(problem, result):
            return
        aliased = rank < self.rank and doubt.aliased(problem, result)
        lead = self.rank - rank - ALIAS * aliased if self.found else math.inf
        if lead > SAME:
            self.improved = self.tried
            if self.undecided and not result.point.status:
                result = choices.choose_holds(problem, self.undecided, solve, result)
        if lead > 2 * ROUGH:  # in a tie the earlier start stays, as it may be the user's
            self.best, self.aliased = result, aliased
            self.rank = result.point.value + 2 * (not result.converged) + ALIAS * aliased
        self.found.append(result)

    def _under_the_other_hold(self, sketch: Sketch) -> None:
        """A delayed feedthrough jumps under one hold and glides under the other, so no optimum leads across."""
        proposer, linear = self.proposer, self.problem.linear
        for other in [sketch, *map(proposer.sketch, proposer.delays[1:3])]:
            best, held = self.best, list(linear)
            for k in self.undecided:
                linear[k] = 1
            self._attempt(proposer.mapped(other))
            if self.best is best:
                linear[0 : len(held)] = held

    def _patience(self) -> int:
        """How many starts in a row must bring nothing better."""
        problem, best = self.problem, self.best
        states, theta = problem.kernel.facts.states, best.point.theta
        if not best.converged or self.aliased:
            return 10 + 8 * states
        limit = 0.8 if states <= 2 else 3 if self.proposer.order == states else 0.5
        if doubt.looseness(problem, best) > limit:
            least = -math.inf
        else:
            least = math.inf if states <= 2 else self.proposer.weakest(theta)
        self.weak, full = least < NEEDED, 4 + 6 * states
        if self.weak and not (states > CHEAP and least > 0):
            return full
        delayed = problem.kernel.facts.delay_parameters and self.proposer.family.late
        if doubt.coloured(problem, theta) or (delayed and doubt.follows_input(problem, theta)):
            return full if self.weak else 4 + 4 * states
        if not self.weak:
            return 0
        # A weak pole is in its best place if it explains more than the residuals offer elsewhere.
        lead = least - doubt.unexplained(problem, theta)
        return 0 if lead > LEAD else 4 if lead > -LEAD else full

    def _exhausted(self) -> bool:
        """Work is counted, not timed, so that the same data always give the same answer."""
        cost = self.problem.work - self.spent_before
        return cost > BUDGET * self.effort**2 and (self.best.converged or self.tried > 3 * self.effort + 1)

    def _persist(self, planned: Iterator[np.ndarray], patience: int) -> None:
        """The planned starts, then variations on the best. Under the likelihood, each new best is judged anew."""
        problem, judged, peaks = self.problem, self.improved, None
        symmetries = remembered(problem.kernel, problem.plan, Symmetries)
        mirrored = None
        while not self._exhausted():
            theta = self.best.point.theta
            if judged != self.improved:
                judged, peaks = self.improved, None
                patience = patience if problem.horizons else self._patience()
            if self.tried - self.improved >= patience * self.effort:
                return
            if symmetries.mirrors and mirrored != judged and not self.best.point.status:
                # With a zero on the wrong side, a descent can end against a bound.
                mirrored, start = judged, minimum_phase(symmetries, theta, self.proposer.dt)
                if start is not None and start is not theta:
                    self._attempt(start)
                    continue
            if (start := next(planned, None)) is None:
                if peaks is None:
                    peaks = [] if self.best.point.status else doubt.peaks(problem, theta)
                start = self.proposer.varied(theta, peaks)
            self._attempt(start)

    @np.errstate(all="ignore")
    def by_likelihood(
        self, hints: np.ndarray | None, reached: np.ndarray | None, stationary: bool
    ) -> np.ndarray:
        """A theta near the best optimum of the likelihood.

        `hints` has the parameters, then the derived quantities, with NaN where no start is given. `reached` is
        where a full start led.
        """
        problem = self.problem
        problem.use_likelihood()
        problem.c.initial = STATIONARY if stationary else PREDICTOR
        if reached is not None:
            self._attempt(reached)
            if not self._patience():
                return self.best.point.theta
        first = self.proposer
        sketch = first.first()
        if hints is not None:
            self._attempt(first.mapped(sketch, hints=hints))
        if hints is None or self._patience():
            self._attempt(first.mapped(sketch))
        patience = self._patience()
        if patience and self.undecided and first.family.late and first.family.direct is not None:
            self._under_the_other_hold(sketch)
            patience = self._patience()
        if patience:
            self.proposer = first.thorough(self.samples)
            self._persist(self.proposer.planned(self.proposer is not first), patience)
            self.doubted = self._patience()
        return self.best.point.theta

    @np.errstate(all="ignore")
    def again(self, theta: np.ndarray) -> np.ndarray:
        """The best optimum of the problem's present criterion, from theta and the starts that served before."""
        rivals: list[Descent] = []
        for other in sorted(self.found, key=lambda descent: descent.point.value):
            apart = not rivals or other.point.value > rivals[-1].point.value + SAME / 2
            if apart and other.point.value < self.rank + NEEDED:
                rivals.append(other)
        self._begin()
        self._attempt(theta)
        self._attempt(self.proposer.mapped(self.proposer.first(), release=False))
        starts = [rival.point.theta for rival in rivals[1:12]]
        self._persist(iter(starts), len(starts) + min(self.problem.kernel.facts.states**2, self.doubted))
        return self.best.point.theta
