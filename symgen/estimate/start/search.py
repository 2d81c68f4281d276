"""Descend from one start after another, for as long as the best optimum is in doubt."""

import math
from functools import partial

import numpy as np

from symgen.estimate import choices
from symgen.estimate.optimise import Descent
from symgen.estimate.problem import Problem
from symgen.estimate.start import doubt
from symgen.estimate.start.proposals import Proposer
from symgen.kernel.kernel import PREDICTOR, STATIONARY

FIRST_LOOK = 4096  # samples behind the first black box
SAME = 0.3  # nats between optima that count as one
ROUGH = 0.02  # nats: the tolerance of these descents
BUDGET = 2e9  # about the nanoseconds after which no further start is tried
FINALISTS = 3
ALIAS = 10  # nats by which a pole beyond the Nyquist frequency must be better


class _Search:
    def __init__(self, problem: Problem, theta: np.ndarray, undecided: list[int], stationary: bool) -> None:
        self.problem, self.theta, self.undecided, self.stationary = problem, theta, undecided, stationary
        self.samples = min(problem.c.limit or math.inf, problem.runs.longest)
        self.best: Descent
        self.rank, self.aliased = math.inf, False
        self.found: list[Descent] = []
        self.tried = self.improved = 0  # starts so far, and when the best was found
        self.spent_before = problem.evaluations

    def attempt(self, parameters: np.ndarray, steps: int = 40) -> None:
        problem, theta = self.problem, self.theta.copy()
        theta[: len(parameters)] = parameters
        solve = partial(choices.settled, problem, tol=ROUGH, max_iter=steps)
        result = solve(theta)
        for _ in range(3):  # a slow descent goes on only if it may win
            if result.converged or result.point.status:
                break
            if self.found and result.point.value > self.best.point.value + 3:
                break
            result = solve(result.point.theta)
        self.tried += 1
        lead = self.rank - result.point.value - 2 * (not result.converged) if self.found else math.inf
        aliased = lead > 0 and doubt.aliased(problem, result)
        lead -= ALIAS * aliased
        if lead > SAME:
            self.improved = self.tried
            if self.undecided and not result.point.status:
                holds = list(problem.linear)
                result = choices.choose_holds(problem, self.undecided, solve, result)
                self.found = self.found if holds == list(problem.linear) else []
        if lead > 2 * ROUGH:  # in a tie the earlier start stays, as it may be the user's
            self.best, self.aliased = result, aliased
            self.rank = result.point.value + 2 * (not result.converged) + ALIAS * aliased
        self.found.append(result)

    def patience(self) -> int:
        """How many starts in a row must bring nothing better."""
        problem, best = self.problem, self.best
        states = problem.kernel.facts.states
        if not best.converged or self.aliased:
            return 10 + 8 * states
        looseness = doubt.looseness(problem, best)
        if looseness > (0.8 if states <= 2 else 0.3):
            return 4 + 6 * states
        if doubt.coloured(problem, best.point.theta):
            return 4 + 4 * states
        return 0

    def exhausted(self) -> bool:
        """Work is counted, not timed, so that the same data always give the same answer."""
        problem = self.problem
        states, size = problem.kernel.facts.states, len(problem.plan.free)
        outputs, values = len(problem.kernel.spec.outputs), max(self.best.point.c.count, self.samples)
        each = (
            (size + states) * (size + 4 * states) / 30 * (1 if problem.runs.regular and outputs == 1 else 6)
        )
        cost = (problem.evaluations - self.spent_before) * (3e4 + values * each)
        return cost > BUDGET and (self.best.converged or self.tried > 3)

    def finalists(self) -> list[np.ndarray]:
        """The best optimum, then others that another criterion might prefer."""
        chosen = [self.best]
        for other in sorted(self.found, key=lambda descent: descent.point.value):
            distinct = all(abs(other.point.value - kept.point.value) > SAME / 3 for kept in chosen)
            if distinct and other.point.value < chosen[0].point.value + 4 and len(chosen) < FINALISTS:
                chosen += [other] * (not doubt.aliased(self.problem, other))
        return [descent.point.theta for descent in chosen]

    def run(self, hints: np.ndarray | None, reached: np.ndarray | None) -> None:
        problem = self.problem
        if reached is not None:
            self.attempt(reached)
            if not self.patience():
                return
        if problem.kernel.facts.states > 2 or any(problem.kernel.facts.delayed):
            look = self.samples
        else:
            look = min(self.samples, FIRST_LOOK)
        proposer = Proposer(problem, int(look), False)
        sketch = proposer.first()
        if hints is not None:
            self.attempt(proposer.mapped(sketch, hints=hints))
        if hints is None or self.patience():
            self.attempt(proposer.mapped(sketch))
        if not (patience := self.patience()):
            return
        if look < self.samples:
            proposer = Proposer(problem, int(self.samples), True)
            self.attempt(proposer.mapped(proposer.first()))
        planned, judged, peaks = proposer.planned(), 0, None
        while not self.exhausted():
            if judged != self.improved:
                judged, patience, peaks = self.improved, self.patience(), None
            if self.tried - self.improved >= patience:
                return
            if (start := next(planned, None)) is None:
                theta = self.best.point.theta
                if peaks is None:
                    peaks = [] if self.best.point.status else doubt.peaks(problem, theta)
                start = proposer.varied(theta, peaks)
            self.attempt(start)


def search(
    problem: Problem,
    theta: np.ndarray,
    hints: np.ndarray | None,
    reached: np.ndarray | None,
    undecided: list[int],
    stationary: bool,
) -> list[np.ndarray]:
    """Values of theta near the best optima of the likelihood, the best first.

    `theta` supplies the offsets. `hints` has the parameters, then the derived quantities, with NaN where no start
    is given. `reached` is where a full start led. The holds of the `undecided` inputs are left at what fits best.
    """
    problem.use_likelihood()
    problem.c.initial = STATIONARY if stationary else PREDICTOR
    state = _Search(problem, theta, undecided, stationary)
    with np.errstate(all="ignore"):
        state.run(hints, reached)
    return state.finalists()
