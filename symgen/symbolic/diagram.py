"""Rewrite a spec's equations so that realising each one on its own wastes no state."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from symgen.errors import SpecError
from symgen.spec.expression import parse
from symgen.spec.schema import Spec, plain_formulas
from symgen.symbolic.rational import ONE, ZERO, Algebra, NoStateSpace, S, Term, common_bottom, degree, sharing

Diagram = dict[str, list[Term]]
NO_SIGNAL = "every term must multiply a signal: an input, a noise or another equation"


@contextmanager
def located(where: str) -> Iterator[None]:
    """Add the place to errors raised inside."""
    try:
        yield
    except SpecError as error:
        raise type(error)(f"{where}: {error}") from None


def order(diagram: Diagram) -> int:
    return sum(degree(common_bottom(group)) for terms in diagram.values() for group in sharing(terms))


def _upstream(diagram: Diagram, names: list[str]) -> set[str]:
    """Every signal that feeds `names`, through any path."""
    found: set[str] = set()
    while names:
        sources = {term.source for name in names for term in diagram.get(name, ()) if term.source}
        names = list(sources - found)
        found |= sources
    return found


def _solved(algebra: Algebra, name: str, terms: list[Term]) -> list[Term]:
    """Move a signal's own terms to the left of its equation."""
    for term in terms:
        if term.source is None:
            raise SpecError(NO_SIGNAL)
    own = [term._replace(gain=-term.gain, source=None) for term in terms if term.source == name]
    others = [term for term in terms if term.source != name]
    return algebra.multiply(algebra.invert(algebra.add([Term(), *own])), others) if own else terms


def _inlined(algebra: Algebra, diagram: Diagram, everything: bool) -> Diagram:
    """Replace signals by their equations: all of them, or only those under a delay."""
    looped = {name for name in diagram if name in _upstream(diagram, [name])}
    everything = everything and not looped
    done: dict[tuple[str, bool], list[Term]] = {}

    def flat(name: str, fully: bool) -> list[Term]:
        if (name, fully) not in done:
            total: list[Term] = []
            for term in diagram[name]:
                if term.source not in diagram or not (fully or term.delay != 0):
                    total.append(term)
                elif term.source in looped:
                    raise NoStateSpace(f"{term.source} is delayed, and is in a feedback loop")
                else:
                    total += algebra.multiply([term._replace(source=None)], flat(term.source, True))
            done[name, fully] = algebra.add(total)
        return done[name, fully]

    return {name: flat(name, everything) for name in diagram}


def _undelayed_noise(spec: Spec, diagram: Diagram) -> Diagram:
    """White noise is the same whether or not it is delayed, if all its paths agree."""
    noises = {noise.name for noise in spec.noises}
    for name in sorted(noises):
        if len({term.delay for terms in diagram.values() for term in terms if term.source == name}) > 1:
            raise NoStateSpace(f"noise {name} has paths with different delays; only a measured input can")
    return {
        name: [term._replace(delay=ZERO) if term.source in noises else term for term in terms]
        for name, terms in diagram.items()
    }


def _hoisted(algebra: Algebra, diagram: Diagram) -> Diagram:
    """Filter each source once by the factors that its paths to several equations share."""
    paths: dict[tuple[object, object], list[Term]] = {}
    for terms in diagram.values():
        for term in terms:
            if term.bottom:
                paths.setdefault((term.source, term.delay), []).append(term)
    hidden: Diagram = {}
    replaced: dict[Term, Term] = {}
    for group in (group for path in paths.values() for group in sharing(path) if len(group) > 1):
        name, bottom = f"shared factor {len(hidden) + 1}", common_bottom(group)
        hidden[name] = [group[0]._replace(gain=ONE, top=(), bottom=bottom)]
        replaced |= {term: Term(top=(algebra.numerator([term], bottom),), source=name) for term in group}
    return hidden | {name: [replaced.get(term, term) for term in terms] for name, terms in diagram.items()}


def _quiet_integrators(spec: Spec, algebra: Algebra, diagram: Diagram) -> Diagram:
    """Give an integrator that no noise reaches states of its own, where it shares a section with noise.

    Among noisy states, rounding gives it a variance of either sign, and the Riccati equation may have no solution.
    """
    noises = {noise.name for noise in spec.noises}
    noisy = noises | {name for name in diagram if noises & _upstream(diagram, [name])}
    hidden: Diagram = {}
    replaced: dict[tuple[str, Term], list[Term]] = {}
    for name, group in ((name, group) for name, terms in diagram.items() for group in sharing(terms)):
        bottom, reached = common_bottom(group), common_bottom(t for t in group if t.source in noisy)
        quiet = (S,) * (bottom.count(S) - reached.count(S))
        if not (reached and quiet):
            continue
        signal, rest = f"integral {len(hidden) + 1}", tuple((Counter(bottom) - Counter(quiet)).elements())
        for term in (term for term in group if term.bottom.count(S) > reached.count(S)):
            top, plain = algebra.numerator([term], bottom), term._replace(gain=ONE, bottom=rest)
            low, high = top[: len(quiet)], top[len(quiet) :]  # top / s^k = low / s^k + high
            parts = [] if signal in hidden else [Term(bottom=rest, source=signal)]
            replaced[name, term] = parts + [plain._replace(top=(high,))] * bool(high)
            hidden.setdefault(signal, []).append(plain._replace(top=(low,), bottom=quiet))
    return hidden | {
        name: [part for term in terms for part in replaced.get((name, term), [term])]
        for name, terms in diagram.items()
    }


def block_diagram(spec: Spec, algebra: Algebra) -> Diagram:
    """The terms of every signal that reaches an output."""
    diagram: Diagram = {}
    for formula in plain_formulas(spec):
        with located(f"equation {formula.name}"):
            algebra.formulas[formula.name] = algebra.terms(parse(formula.text))
    for equation in (equation for equation in spec.equations if equation.name not in algebra.formulas):
        with located(f"equation {equation.name}"):
            diagram[equation.name] = _solved(algebra, equation.name, algebra.terms(parse(equation.text)))
    diagram = _inlined(algebra, diagram, everything=len(spec.outputs) == 1)
    used = _upstream(diagram, list(spec.outputs)) | set(spec.outputs)
    for entry in spec.inputs:
        if entry.name not in used:
            raise SpecError(f"input {entry.name} reaches no output")
    diagram = _undelayed_noise(spec, {name: terms for name, terms in diagram.items() if name in used})
    return _quiet_integrators(spec, algebra, min(diagram, _hoisted(algebra, diagram), key=order))
