"""The three optimisers: one trust-region loop around three kinds of curvature."""

import enum
import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from symgen.kernel.descent import CONVERGED, PAUSED, STALLED, Walk
from symgen.kernel.quadratic import Box, Point, Region
from symgen.objectives.objective import Objective

FIRST_RADIUS = 0.6  # about a factor of 2 in one parameter
MAX_ITERATIONS = {"gauss-newton": 300, "newton": 300, "gradient": 50_000}
CUTS = 3  # rejected trials whose gradients may correct one point's model
CREEPING = 1e-3  # nats in ten steps
UNFINISHED = 5  # nats
RIDGE_DAMPING = 1e-5  # of the scaled information: a direction with much less is a ridge

Minimised = TypeVar("Minimised", bound=Objective)


class Outcome(enum.Enum):
    CONVERGED = "a further step promises less than the tolerance"
    ROUNDING = "the criterion cannot be lowered within rounding"
    RIDGE = "all that is left is to creep along a ridge"
    ITERATIONS = "the limit on iterations was reached"
    STUCK = "no step lowers the criterion, although its gradient is not zero"
    UNDEFINED = "the model cannot be evaluated at the start"


ARRIVED = (Outcome.CONVERGED, Outcome.ROUNDING, Outcome.RIDGE)


class Descent(NamedTuple, Generic[Minimised]):
    objective: Minimised
    point: Point
    outcome: Outcome
    history: list[float]  # the criterion at the start and after each accepted step
    active: tuple[int, ...]  # by free entry: LOWER, UPPER, INERT or LOOSE

    @property
    def converged(self) -> bool:
        return self.outcome in ARRIVED

    @property
    def theta(self) -> np.ndarray:
        return self.point.theta

    @property
    def value(self) -> float:
        return self.point.value

    @property
    def cost(self) -> float:
        """The value by which ends compare: one that has not converged must be clearly lower to win."""
        return self.value + UNFINISHED * (not self.converged)

    def after(self, earlier: "Descent[Minimised]") -> "Descent[Minimised]":
        """This end, with the history of the descent that it only polished."""
        return self._replace(history=earlier.history[:-1] + self.history[-1:])


def hessian(objective: Objective, point: Point, side: int = 1) -> np.ndarray:
    """(50): the Hessian, from differences of the exact gradient, to one side where the bounds allow."""
    box, plain = objective.box, objective(point.theta, False)
    result = plain.information.copy()
    for k, (index, curvature) in enumerate(zip(box.free, point.information.diagonal().tolist())):
        theta = point.theta.copy()
        step = 1e-3 / math.sqrt(curvature) if curvature > 0 else math.inf
        step = side * min(step, 1e-4 * abs(theta[index]) or math.inf)
        theta[index] += step if box.lower[k] <= theta[index] + step <= box.upper[k] else -step
        moved = theta[index] - point.theta[index]
        if curvature > 0 and moved and not (near := objective(theta, False)).status:
            result[k] = (near.gradient - point.gradient) / moved
    # IPI is flat along the noise scale. What fixes that scale adds to the information only as it does so.
    return (result + result.T) / 2 + (0 if plain.status else point.information - plain.information)


def _model(point: Point, gradient: np.ndarray, curvature: np.ndarray) -> Point:
    return Point.of(point.theta, point.value, gradient, curvature, point.count)


def _across_kink(walk: Walk, free: list[int]) -> tuple[Point, float] | None:
    """A rejected trial may lie beyond a kink, with a quadratic model of its own. Minimise the larger of the two.

    By duality that is a step on their best mixture, which runs along the kink. Returns the mixture, and its
    `slack`: how far it lies below the criterion at the point. None if the trial was too far off to tell.
    """
    model, slack, trial = walk.model, walk.slack, walk.trial
    step = (trial.theta - model.theta)[free]
    pull = model.information @ step
    if trial.status or step @ pull > 4:
        return None
    below = model.value - (trial.value - (trial.gradient - pull / 2) @ step)
    if below < -1e-3 * (trial.value - model.value):  # the criterion jumps, or is not convex
        return None

    def mixed(share: float) -> tuple[Point, float]:
        gradient = model.gradient + share * (trial.gradient - pull - model.gradient)
        return _model(model, gradient, model.information), slack + share * (max(below, 0) - slack)

    first, middle, last = (walk.gain(mixture) + rest for mixture, rest in map(mixed, (0, 0.5, 1)))
    bend = first - 2 * middle + last
    share = 0.5 + (first - last) / (4 * bend) if bend > 0 else 0
    return mixed(min(share, 1)) if share > 0 else None


def _only_a_ridge(region: Region, point: Point) -> bool:
    """Whether nothing is left to gain in the directions that the data determine."""
    damped = point.information + RIDGE_DAMPING * np.diag(point.information.diagonal())
    return region.gain(_model(point, point.gradient, damped)) < min(0.01, region.gain(point) / 2)


def _at_rounding(box: Box, walk: Walk) -> bool:
    """Whether an undamped step would hardly move the entries that must be positive, noise levels aside."""
    ratios = [index for index, power in zip(box.free, box.power) if power == 0]
    return bool(ratios) and np.allclose(walk.full_step(walk.point)[ratios], walk.point.theta[ratios], 1e-9, 0)


def glide(objective: Minimised, theta: np.ndarray, tol: float, steps: int) -> Descent[Minimised]:
    """Gauss-Newton steps alone, for a search that makes many rough descents."""
    if (point := objective(theta)).status:
        return Descent(objective, point, Outcome.UNDEFINED, [point.value], ())
    walk, event = (
        Walk(objective.box, objective, getattr(objective, "compiled", None), point, tol, FIRST_RADIUS),
        PAUSED,
    )
    while event == PAUSED and walk.iteration < steps:
        event, _ = walk.advance(steps, False)
    return Descent(
        objective, walk.point, Outcome.ITERATIONS if event == PAUSED else Outcome.CONVERGED, walk.history, ()
    )


def _outpaced(history: list[float], rival: float) -> bool:
    return history[-1] - rival > 10 + 20 * (history[-5:][0] - history[-1])


def descend(
    objective: Minimised,
    point: Point,
    tol: float,
    max_iter: int | None = None,
    optimizer: str = "gauss-newton",
    rival: float = math.inf,
) -> Descent[Minimised]:
    """Minimise from an evaluated point, until a full step promises under `tol` nats.

    Gauss-Newton hands over to Newton when it is slow, as it is where two poles meet or the model fits badly.
    But it gives up then if, at its present pace, it would stay far above the value `rival`.
    """
    if point.status:
        return Descent(objective, point, Outcome.UNDEFINED, [point.value], ())
    box, kinked, limit = objective.box, objective.kinked, max_iter or MAX_ITERATIONS[optimizer]
    walk = Walk(box, objective, getattr(objective, "compiled", None), point, tol, FIRST_RADIUS)
    patience = {"gauss-newton": 20 + len(box.free), "newton": 0, "gradient": math.inf}[optimizer]
    history, outcome, cuts, renewed, iteration = walk.history, Outcome.ITERATIONS, 0, 0, 0
    while True:
        own_model = walk.promise >= tol and (walk.model is walk.point or iteration == patience)
        if own_model and iteration >= patience:
            pace = history[-11] - history[-1] if len(history) > 10 else math.inf
            if pace < CREEPING * (1 + iteration / 10) and _only_a_ridge(walk, walk.point):
                outcome = Outcome.RIDGE
                break
            newton = _model(walk.point, walk.point.gradient, hessian(objective, walk.point))
            walk.use(newton, radius=FIRST_RADIUS * (iteration == patience))
        elif own_model and optimizer == "gradient":  # (52), with each parameter in its own units
            walk.use(_model(walk.point, walk.point.gradient, np.diag(walk.point.information.diagonal())))
        steps, stepwise = len(history), iteration >= patience or optimizer == "gradient"
        event, rejected = walk.advance(min(limit, iteration + 1 if stepwise else patience), kinked)
        iteration, cuts = walk.iteration, cuts * (len(history) == steps)
        if event == CONVERGED:
            outcome = Outcome.CONVERGED
            break
        if iteration == limit or (iteration > patience > 0 and _outpaced(history, rival)):
            break
        if (
            kinked
            and rejected
            and renewed < len(history)
            and tol < 10 * (walk.trial.value - walk.point.value) < walk.slack
        ):
            walk.use(
                walk.point
            )  # the mixture came from trials further off, and this one places the kink better
            cuts, renewed = 0, len(history)
        if kinked and event == STALLED and not rejected:  # a tiny step has crossed a kink, so all is new
            walk.use(walk.point, radius=FIRST_RADIUS)
        elif kinked and rejected and cuts < CUTS and (mixture := _across_kink(walk, box.free)):
            walk.use(*mixture, FIRST_RADIUS)
            cuts += 1
        elif event == STALLED and iteration <= patience < math.inf and not stepwise and walk.promise > 1e-2:
            patience = iteration
        elif event == STALLED:
            rounding = walk.promise < 0.1 or _at_rounding(box, walk)
            outcome = (
                Outcome.RIDGE
                if _only_a_ridge(walk, walk.point)
                else Outcome.ROUNDING
                if rounding
                else Outcome.STUCK
            )
            walk.gain(walk.point)
            break
    return Descent(objective, walk.point, outcome, history, walk.active)
