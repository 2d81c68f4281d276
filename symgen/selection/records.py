"""Choose a transfer function's poles, zeros, delay and disturbance model from records, by BIC."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from symgen.errors import DataError, FitError
from symgen.fit import Fit, fitted
from symgen.fitting.driver import Trial, trial
from symgen.fitting.options import Options, checked
from symgen.mdb import Record
from symgen.model import Model
from symgen.selection.structures import Structure, model_of, table

HALVED = 0.35  # nats for each value that halving the residuals' variance gains
HELD = (
    "The input depends on the output, so it is taken as held, as a sampled controller's is, and as having no "
    'direct feedthrough: either would fit part of the controller. Pass hold="foh" to overrule that.'
)


class _Selection:
    """A climb over the orders of plant and disturbance. One kernel serves all the zeros and delays of each pair."""

    def __init__(
        self, records: Sequence[Record], options: Options, poles: int, disturbance: int, lead: float = 0.0,
        feedthrough: bool = True,
    ) -> None:  # fmt: skip
        self.lead = lead  # all structures leave out the same outputs, or their likelihoods would not compare
        self.records, self.limits, self.feedthrough = records, (poles, disturbance), feedthrough
        self.options = options._replace(criterion="ml", horizon=None, windows="sliding")
        self.measured = records[0].inputs > 0
        self.poles, self.disturbances = (
            range(not self.measured, poles + 1),
            range(disturbance * self.measured + 1),
        )
        self.trials: dict[Structure, Trial] = {}
        self.errors: dict[Structure, Exception] = {}
        self.visited: set[tuple[int, int]] = set()

    def bic(self, structure: Structure) -> float:
        return self.trials[structure].bic if structure in self.trials else math.inf

    def best(self) -> Structure | None:
        return min(self.trials, key=self.bic, default=None)

    def _widest(self, poles: int, disturbance: int) -> Model:
        return model_of(
            Structure(poles, poles - (not self.measured), self.measured, disturbance), self.measured
        )

    def _fit(self, structure: Structure, near: Structure | None = None) -> Trial | None:
        """With `near`, that structure's optimum is one of the starts."""
        model = self._widest(structure.poles, structure.disturbance)
        unused = [f"c{k}" for k in range(structure.zeros + 1, structure.poles + self.measured)]
        unused += ["L"] * (self.measured and not structure.delay)
        fixed = dict.fromkeys(unused, 0.0) | dict(self.options.fixed or {})
        rival = self.trials[near].params if near in self.trials else None
        try:
            result = trial(model.kernel, self.records, self.options._replace(fixed=fixed), self.lead, rival)
        except (FitError, DataError) as error:
            self.errors[structure] = error
            return None
        if result.bic < self.bic(structure):
            self.trials[structure] = result
        return self.trials[structure]

    def _hopeless(self, found: Trial | None, spare: int) -> bool:
        """Whether a fit would lose even if it gave up `spare` parameters at no cost in likelihood."""
        best = self.best()
        return bool(found and best and found.bic - spare * found.price > self.bic(best) + 2)

    def _explore(self, poles: int, disturbance: int) -> None:
        """Remove zeros for as long as a smaller model could still win, with a delay and without."""
        widest = Structure(poles, max(poles - 1, 0), False, disturbance)
        for delay in (False, True)[: 1 + self.measured]:
            last = widest  # a delay starts from the optimum without one, and so never does worse
            for zeros in range(widest.zeros, -1, -1):
                structure = Structure(poles, zeros, delay, disturbance)
                found, last = self._fit(structure, last), structure
                if self._hopeless(found, zeros):
                    break

    def visit(self, pairs: Iterable[tuple[int, int]]) -> None:
        new = [
            pair
            for pair in pairs
            if pair not in self.visited and pair[0] in self.poles and pair[1] in self.disturbances
        ]
        new = [(poles, disturbance) for poles, disturbance in dict.fromkeys(new) if poles or not disturbance]
        self.visited.update(new)
        if len(new) > 1 and self.options.threads > 1:
            with ThreadPoolExecutor(self.options.threads) as pool:
                list(pool.map(lambda pair: self._widest(*pair).kernel.library(), new))
        for pair in new:
            self._explore(*pair)

    def _with_feedthrough(self, best: Structure) -> None:
        """As many zeros as poles, near the best order, where a fast pole or a disturbance may stand in for that.

        It never goes with a disturbance model: under feedback, the two together would fit the controller.
        """
        for poles in range(max(best.poles - 1, 1), best.poles + 1 + bool(best.disturbance)):
            if poles in self.poles and (best.disturbance or best.zeros >= best.poles - 1):
                self.visit([(poles, 0)])
                for delay in (False, True):
                    structure = Structure(poles, poles, delay, 0)
                    if structure not in self.trials and structure not in self.errors:
                        self._fit(structure, Structure(poles, poles - (not delay), False, 0))

    def run(self) -> None:
        """Modes come in pairs of poles, so every step looks two orders ahead."""
        self.visit([(1, 0), (2, 0)])
        while self.measured and (best := self.best()) and self.trials[best].coloured:
            # While more poles explain much of what is left, that is no disturbance.
            self.visit([(best.poles + 1, 0), (best.poles + 2, 0)])
            found = self.trials[self.best() or best]
            if self.trials[best].loglike > found.loglike - HALVED * found.observations:
                break
        if self.measured and (best := self.best()) and self.trials[best].coloured:
            # Some of those poles may only mimic a disturbance, so that starts again from a low order.
            self.visit([(min(best.poles, 2), 1), (min(best.poles, 2), 2)])
        best = None
        while best != (best := self.best()) and best:
            poles, disturbance = best.poles, best.disturbance
            self.visit((poles, disturbance + step) for step in (1, -1, 2 * self.trials[best].coloured))
            if self.best() == best:
                self.visit((poles + step, disturbance) for step in (-1, -2, 1, 2))
            if self.best() == best and self.trials[best].coloured:
                self.visit([(poles + 3, disturbance), (poles + 4, disturbance)][: 2 * (not disturbance)])
            if self.best() == best and disturbance:
                self.visit(
                    [(poles + 1, disturbance - 1), (poles + 2, disturbance - 1), (poles - 1, disturbance + 1)]
                )
            if self.best() == best and not poles:
                self.visit([(1, 1), (2, 1)])
            if self.best() == best and self.measured and self.feedthrough:
                self._with_feedthrough(best)

    def table(self, chosen: Structure, fit: Fit) -> tuple[dict[str, Any], ...]:
        return table(self.trials, self.errors, chosen, fit)


def _fitted(selection: _Selection, options: dict[str, Any]) -> Fit:
    """The best structure whose fit, in a kernel of its own, is determined; else the best that converges."""
    selection.run()
    spare = None
    while best := selection.best():
        found, model = selection.trials[best], model_of(best, selection.measured)
        known = set(model.kernel.entry_names(len(selection.records))) - {"Q"}
        start = {name: value for name, value in found.params.items() if name in known}
        chosen = {"criterion": options.get("criterion") or "ml", "start": start, "hold": found.hold}
        try:
            fit = fitted(model.kernel, selection.records, checked(options | chosen), selection.lead)
            if not fit.undetermined:
                return replace(fit, candidates=selection.table(best, fit))
            spare = spare or replace(fit, candidates=selection.table(best, fit))
            selection.errors[best] = FitError(f"the data do not determine {', '.join(fit.undetermined)}")
        except FitError as error:
            selection.errors[best] = error
        del selection.trials[best]
    if spare:
        return spare
    raise next(iter(selection.errors.values()))


def _shows(fit: Fit, code: str) -> bool:
    return any(finding.code == code for finding in fit.diagnostics)


def _without_the_controller(selection: _Selection, fit: Fit, options: dict[str, Any]) -> Fit:
    """Under feedback, a path from input to output within one sample fits the controller, and hides the feedback.

    A model with no such path then shows the feedback, and is simpler and leaves nothing of the past input. In an
    open loop it is that model which needs more terms, to mimic the path.
    """
    best, settings = selection.best(), selection.options
    assert best is not None
    interpolated = "foh" in fit.holds.values()
    if settings.hold == "foh" or not (interpolated or best.zeros == best.poles > 0):
        return fit
    if not (best.zeros or _shows(fit, "feedback")):
        return fit
    try:
        held = _fitted(
            _Selection(
                selection.records, settings._replace(hold="zoh"), *selection.limits, selection.lead, False
            ),
            options,
        )
    except FitError:
        return fit
    simpler = held.unknowns < fit.unknowns or _shows(fit, "feedback")
    if simpler and _shows(held, "feedback") and not _shows(held, "input_correlation"):
        return replace(held, notes=(*held.notes, HELD))
    return fit


def from_records(records: Sequence[Record], limits: tuple[int, int], options: dict[str, Any]) -> Fit:
    """`limits` has the most poles of the plant and of the disturbance."""
    if records[0].outputs > 1 or records[0].inputs > 1:
        raise DataError(
            f"identify takes one output and at most one input, but the record has {records[0].outputs} and "
            f"{records[0].inputs}: choose the columns, give band=, or fit symgen.modal or a spec of your own"
        )
    settings = checked(options)
    selection = _Selection(records, settings, *limits)
    if (fit := _fitted(selection, options)).lead:
        fit = _fitted(selection := _Selection(records, settings, *limits, fit.lead), options)
    return _without_the_controller(selection, fit, options) if fit.holds else fit
