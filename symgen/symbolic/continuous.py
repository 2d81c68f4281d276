"""From equations to the state-space model (15), (16):

dx/dt = F x + B u(t - delay) + Gamma w,   y = H x + D u(t - delay) + v
"""

from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from symgen.errors import SpecError
from symgen.spec.expression import parse
from symgen.spec.schema import MAX_STATES, Noise, Spec
from symgen.symbolic.diagram import Diagram, block_diagram, located, order
from symgen.symbolic.rational import (
    LONG,
    ONE,
    ZERO,
    Algebra,
    NoStateSpace,
    Poly,
    Term,
    common_bottom,
    sharing,
)
from symgen.symbolic.steps import Steps

# Markov parameters grow like the fastest pole to the number of zeros, and rounding them loses as much of
# the response at low frequencies. So a section with more zeros than this takes the observer form.
MARKOV_ZEROS = 3


class Signal(NamedTuple):
    name: str
    delay: sp.Expr = ZERO
    derivative: int = 0


Form = dict[int | Signal, sp.Expr]  # a linear combination of states, by number, and signals


@dataclass(frozen=True)
class Continuous:
    F: sp.Matrix
    B: sp.Matrix  # a column for each channel
    Gamma: sp.Matrix  # a column for each noise that drives states
    H: sp.Matrix
    D: sp.Matrix
    intensities: list[sp.Expr]
    R: list[sp.Expr]  # the variance of each output's own sample noise
    channels: list[Signal]  # each pair of an input and a delay
    # States that carry one sample's noise to several places, so that R stays diagonal. Each is the mean
    # of a white noise over the last interval (None), or else a draw with the given variance.
    sampled: dict[int, sp.Expr | None]


class Derived(NamedTuple):
    """The spec's derived quantities. Their steps stand apart, so that they keep their own names."""

    steps: Steps
    values: list[sp.Expr]


def _accumulate(steps: Steps, total: Form, form: Form, weight: sp.Expr) -> None:
    for key, coefficient in form.items():
        total[key] = steps.shorten(total.get(key, ZERO) + weight * coefficient, LONG)
        if total[key] == 0:
            del total[key]


def _markov(steps: Steps, top: Poly, bottom: Poly, last: int) -> dict[int, sp.Expr]:
    """The Markov system: top/bottom = sum of b[k] / s^k, for k up to `last`."""
    n = len(bottom) - 1
    b: dict[int, sp.Expr] = {}
    for k in range(n + 1 - len(top), last + 1):
        earlier = sp.Add(*(bottom[n - i] * b[k - i] for i in range(1, n + 1) if k - i in b))
        b[k] = steps.shorten(top[n - k] - earlier, stem="b")
    return b


def _observable(steps: Steps, bottom: Poly, tops: dict[Signal, Poly], first: int) -> list[Form]:
    """The method's form: the states are the output and its derivatives, fed through Markov parameters."""
    n = len(bottom) - 1
    rows: list[Form] = [{first + i + 1: ONE} for i in range(n - 1)]
    rows.append({first + i: -bottom[i] for i in range(n) if bottom[i] != 0})
    for source, top in tops.items():
        for k, b in _markov(steps, top, bottom, n).items():
            if k > 0:
                _accumulate(steps, rows[k - 1], {source: b}, ONE)
    return rows


def _observer(steps: Steps, bottom: Poly, tops: dict[Signal, Poly], first: int) -> list[Form]:
    """The transposed form, which is fed through the numerator's own coefficients."""
    n = len(bottom) - 1
    rows: list[Form] = [{first + i + 1: ONE} if i < n - 1 else {} for i in range(n)]
    for k, row in enumerate(reversed(rows)):
        _accumulate(steps, row, {first: -bottom[k]}, ONE)
        for source, top in tops.items():
            divided = sp.Add(
                *(b * bottom[k + j] for j, b in _markov(steps, top, bottom, 0).items() if k + j >= 0)
            )
            _accumulate(steps, row, {source: (top[k] if k < len(top) else ZERO) - divided}, ONE)
    return rows


def _sections(algebra: Algebra, diagram: Diagram) -> tuple[list[Form], dict[Signal, Form]]:
    """Realise each group of terms with a shared denominator.

    Returns each state's derivative, and each signal, over states and signals.
    """
    steps = algebra.steps
    rows: list[Form] = []
    signals: dict[Signal, Form] = {}
    for name, terms in diagram.items():
        value = signals[Signal(name)] = {}
        for group in sharing(terms):
            factors = common_bottom(group)
            bottom = tuple(steps.shorten(a, stem="a_") for a in algebra.expanded(factors))
            paths: dict[Signal, list[Term]] = {}
            for term in group:
                paths.setdefault(Signal(term.source or "", term.delay), []).append(term)
            tops = {source: algebra.numerator(path, factors) for source, path in paths.items()}
            for source, top in tops.items():
                for k, b in _markov(steps, top, bottom, 0).items():
                    _accumulate(steps, value, {source._replace(derivative=-k): b}, ONE)
            if factors:
                value[len(rows)] = ONE
                plain = max(map(len, tops.values())) <= MARKOV_ZEROS + 1
                rows += (_observable if plain else _observer)(steps, bottom, tops, len(rows))
    return rows, signals


def _connect(steps: Steps, rows: list[Form], signals: dict[Signal, Form]) -> None:
    """Eliminate the equations' signals and their derivatives, leaving states, inputs and noises."""
    inner = {signal.name for signal in signals}

    def define(signal: Signal) -> Form:
        if signal not in signals:
            if signal.derivative > len(rows):
                raise NoStateSpace(
                    f"the equations are improper: they differentiate {signal.name} without end"
                )
            rate: Form = {}
            for key, weight in define(signal._replace(derivative=signal.derivative - 1)).items():
                part: Form = (
                    rows[key] if isinstance(key, int) else {key._replace(derivative=key.derivative + 1): ONE}
                )
                _accumulate(steps, rate, part, weight)
            signals[signal] = rate
        return signals[signal]

    def undefined() -> list[Signal]:
        keys = (key for form in [*rows, *signals.values()] for key in form if isinstance(key, Signal))
        return [key for key in keys if key.name in inner and key not in signals]

    while missing := undefined():
        for signal in missing:
            define(signal)
    for signal, form in signals.items():
        if signal in form:
            loop = 1 - form.pop(signal)
            if loop == 0:
                raise SpecError(f"the equations do not determine {signal.name}: its loop has a gain of 1")
            form.update({key: steps.shorten(weight / loop, LONG) for key, weight in form.items()})
        for other in [*rows, *signals.values()]:
            if signal in other:
                _accumulate(steps, other, form, other.pop(signal))


def noise_level(algebra: Algebra, noise: Noise) -> sp.Expr:
    with located(f"noise {noise.name}"):
        level = algebra.constant(parse(noise.level), f"the {noise.kind}")
    if level.is_negative:
        raise SpecError(f"the {noise.kind} of noise {noise.name} is negative")
    return level


def check_sampled(noise: Noise, filtered: bool) -> None:
    if filtered and noise.kind == "variance":
        raise SpecError(
            f"noise {noise.name} has a variance, so it exists only at the samples and cannot pass through "
            "dynamics; give it an intensity, or feed back the signal before the noise is added"
        )


def realise(spec: Spec, steps: Steps) -> Continuous:
    """Raises NoStateSpace if there is none."""
    algebra = Algebra(steps, spec)
    diagram = block_diagram(spec, algebra)
    if order(diagram) > MAX_STATES:
        raise SpecError(f"the model has {order(diagram)} states; the limit is {MAX_STATES}")
    rows, signals = _sections(algebra, diagram)
    _connect(steps, rows, signals)
    outputs = [signals[Signal(name)] for name in spec.outputs]
    used = list(dict.fromkeys(key for form in outputs + rows for key in form if isinstance(key, Signal)))
    for signal in used:
        if signal.derivative:
            raise NoStateSpace(f"the path from {signal.name} is improper: it has more zeros than poles")
        if signal.delay.is_negative:
            raise NoStateSpace(f"the delay of {signal.name} is negative: write a delay as exp(-L*s)")

    drives: dict[Signal, sp.Expr] = {}
    R = [ZERO] * len(outputs)
    sampled: dict[int, sp.Expr | None] = {}
    for noise in spec.noises:
        level = noise_level(algebra, noise)
        key, white = Signal(noise.name), noise.kind == "intensity"
        direct = [j for j, form in enumerate(outputs) if key in form]
        filtered = any(key in row for row in rows)
        check_sampled(noise, filtered)
        if len(direct) == 1 and not filtered:
            R[direct[0]] += outputs[direct[0]][key] ** 2 * level / (steps.T if white else 1)
        elif direct:
            sampled[len(rows)] = None if white else steps.shorten(level)
            for j in direct:
                outputs[j][len(rows)] = outputs[j][key]
            rows.append({key: ONE})
        if any(key in row for row in rows):
            drives[key] = steps.shorten(level if white else level * steps.T)
    for name, form in zip(spec.outputs, outputs):
        if not any(isinstance(key, int) or key.name in {noise.name for noise in spec.noises} for key in form):
            raise NoStateSpace(f"output {name} has no noise, so it has no likelihood: add one, as in '+ v'")
    if not rows:  # a static model gets one idle state, since C has no empty arrays
        sampled[0] = ZERO
        rows.append({})

    channels = [signal for entry in spec.inputs for signal in used if signal.name == entry.name]

    def matrix(forms: list[Form], keys: list[int] | list[Signal]) -> sp.Matrix:
        entries = [steps.shorten(form.get(key, ZERO), 3) for form in forms for key in keys]
        return sp.Matrix(len(forms), len(keys), entries)

    states = list(range(len(rows)))
    F, B, Gamma = matrix(rows, states), matrix(rows, channels), matrix(rows, list(drives))
    H, D = matrix(outputs, states), matrix(outputs, channels)
    return Continuous(F, B, Gamma, H, D, list(drives.values()), R, channels, sampled)


def derived_quantities(spec: Spec) -> Derived:
    steps = Steps(parameter.name for parameter in spec.parameters)
    algebra = Algebra(steps, spec)
    for entry in spec.derived:
        with located(f"derived quantity {entry.name}"):
            formula = algebra.constant(parse(entry.text), "a derived quantity")
        algebra.names[entry.name] = steps.define(entry.name, formula)
    return Derived(steps, [algebra.names[entry.name] for entry in spec.derived])
