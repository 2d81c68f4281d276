"""A model family as its user wrote it, checked but not yet derived."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from symgen.errors import SpecError, suggest
from symgen.spec.expression import parse

FORMAT = 1
MAX_STATES = 40
MAX_PARAMETERS = 200
MAX_SIGNALS = 200
HOLDS = ("auto", "zoh", "foh", "bandlimited")
INTERPOLATED = ("foh", "bandlimited")  # in time, straight lines are the nearest to a band-limited input


@dataclass(frozen=True)
class Parameter:
    name: str
    min: float = -math.inf
    max: float = math.inf
    start: float | None = None
    fixed: float | None = None
    unit: str = ""


@dataclass(frozen=True)
class Input:
    name: str
    hold: str = "auto"
    unit: str = ""


@dataclass(frozen=True)
class Noise:
    """`kind` is "intensity" (continuous white noise) or "variance" (noise on each sample)."""

    name: str
    kind: str
    level: str


@dataclass(frozen=True)
class Formula:
    name: str
    text: str
    unit: str = ""


@dataclass(frozen=True)
class Spec:
    """The order of `parameters` is the order of every parameter vector."""

    name: str
    description: str
    outputs: tuple[str, ...]
    inputs: tuple[Input, ...]
    equations: tuple[Formula, ...]
    noises: tuple[Noise, ...]
    parameters: tuple[Parameter, ...]
    derived: tuple[Formula, ...]

    @property
    def signals(self) -> list[str]:
        """The names of the inputs, the noises and the equations."""
        return [entry.name for group in (self.equations, self.inputs, self.noises) for entry in group]  # type: ignore[attr-defined]

    def table(self) -> dict[str, Any]:
        """The plain data from which `from_table` builds this spec again."""

        def given(entry: Parameter | Input) -> dict[str, Any]:
            unset = (None, "", -math.inf, math.inf)
            return {key: value for key, value in vars(entry).items() if key != "name" and value not in unset}

        return {
            "format": FORMAT,
            "description": self.description,
            "outputs": list(self.outputs),
            "inputs": {entry.name: given(entry) for entry in self.inputs},
            "equations": {entry.name: entry.text for entry in self.equations},
            "noise": {entry.name: {entry.kind: entry.level} for entry in self.noises},
            "parameters": {entry.name: given(entry) for entry in self.parameters},
            "derived": {entry.name: {"formula": entry.text, "unit": entry.unit} for entry in self.derived},
        }


def plain_formulas(spec: Spec) -> list[Formula]:
    """The equations that hold no signal, and so only name a formula. Each comes after those that it uses."""
    known = {"s", "pi", *(parameter.name for parameter in spec.parameters)} - {*spec.signals}
    uses = {
        entry: set(parse(entry.text).names()) for entry in spec.equations if entry.name not in spec.outputs
    }
    found: list[Formula] = []
    while ready := [entry for entry, names in uses.items() if entry.name not in known and names <= known]:
        found += ready
        known |= {entry.name for entry in ready}
    return found


def _keys(table: Any, known: tuple[str, ...], where: str) -> Mapping[str, Any]:
    if not isinstance(table, Mapping):
        raise SpecError(f"{where} must be a table with keys among {', '.join(known)}, not {table!r}")
    for key in table:
        if key not in known:
            raise SpecError(f"unknown key {key!r} in {where}; {suggest(key, known)}")
    return table


def _section(table: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    section = table.get(key, {})
    if not isinstance(section, Mapping):
        raise SpecError(f"{key} must be a table, written [{key}]")
    return section


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str):
        raise SpecError(f"{where} must be text in quotes, not {value!r}")
    return value


def number(value: Any, where: str) -> float:
    """A user's value as a float, or a SpecError. Infinity passes; NaN does not."""
    try:
        result = math.nan if isinstance(value, (str, bytes, bool)) else float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if math.isnan(result):
        raise SpecError(f"{where} must be a number, not {value!r}")
    return result


def _formula(value: Any, where: str) -> str:
    text = value if isinstance(value, str) else repr(number(value, where))
    try:
        parse(text)
    except SpecError as error:
        raise SpecError(f"{where}: {error}") from None
    return text


def _parameter(name: str, entry: Any) -> Parameter:
    where = f"parameter {name}"
    entry = _keys(entry, ("min", "max", "start", "fixed", "unit"), where)
    numbers = {key: number(value, f"{key} of {where}") for key, value in entry.items() if key != "unit"}
    parameter = Parameter(name, unit=_text(entry.get("unit", ""), f"the unit of {where}"), **numbers)
    if parameter.min >= parameter.max:
        raise SpecError(f"{where} has min = {parameter.min:g}, which is not below max = {parameter.max:g}")
    for key in ("start", "fixed"):
        if key in numbers and not (
            parameter.min <= numbers[key] <= parameter.max and math.isfinite(numbers[key])
        ):
            raise SpecError(f"{where} has {key} = {numbers[key]:g}, outside its bounds")
    return parameter


def _input(name: str, entry: Any) -> Input:
    entry = _keys(entry, ("hold", "unit"), f"input {name}")
    hold = _text(entry.get("hold", "auto"), f"the hold of input {name}").lower()
    if hold not in HOLDS:
        raise SpecError(f"unknown hold {hold!r} of input {name}; {suggest(hold, HOLDS)}")
    return Input(name, hold, _text(entry.get("unit", ""), f"the unit of input {name}"))


def _noise(name: str, entry: Any) -> Noise:
    entry = _keys(entry, ("intensity", "variance"), f"noise {name}")
    if len(entry) != 1:
        raise SpecError(f"noise {name} needs either an intensity or a variance")
    ((kind, level),) = entry.items()
    return Noise(name, kind, _formula(level, f"the {kind} of noise {name}"))


def _derived(name: str, entry: Any) -> Formula:
    where = f"derived quantity {name}"
    entry = _keys(entry if isinstance(entry, Mapping) else {"formula": entry}, ("formula", "unit"), where)
    return Formula(name, _formula(entry.get("formula"), where), _text(entry.get("unit", ""), where))


def from_table(table: Mapping[str, Any], name: str) -> Spec:
    """Check the data of a spec file and build the Spec."""
    known = ("format", "description", "outputs", "inputs", "equations", "noise", "parameters", "derived")
    _keys(table, known, "the spec")
    if table.get("format", FORMAT) != FORMAT:
        raise SpecError(f"the spec has format {table['format']!r} and this symgen reads {FORMAT}: upgrade it")
    equations = tuple(
        Formula(k, _formula(v, f"equation {k}")) for k, v in _section(table, "equations").items()
    )
    if not equations:
        raise SpecError("the spec has no [equations]")
    outputs = table.get("outputs", [equations[0].name] if len(equations) == 1 else [])
    outputs = [outputs] if isinstance(outputs, str) else outputs
    if not outputs or not isinstance(outputs, (list, tuple)):
        raise SpecError('the spec must list its measured outputs, as in outputs = ["y"]')
    spec = Spec(
        name,
        _text(table.get("description", ""), "the description"),
        tuple(_text(output, "an output") for output in outputs),
        tuple(_input(*item) for item in _section(table, "inputs").items()),
        equations,
        tuple(_noise(*item) for item in _section(table, "noise").items()),
        tuple(_parameter(*item) for item in _section(table, "parameters").items()),
        tuple(_derived(*item) for item in _section(table, "derived").items()),
    )
    _check_declarations(spec)
    _check_uses(spec)
    return spec


def _check_declarations(spec: Spec) -> None:
    if len(spec.parameters) > MAX_PARAMETERS:
        raise SpecError(f"the model has {len(spec.parameters)} parameters; the limit is {MAX_PARAMETERS}")
    if max(len(spec.equations) + len(spec.inputs) + len(spec.noises), len(spec.derived)) > MAX_SIGNALS:
        raise SpecError(f"the model has more than {MAX_SIGNALS} signals or derived quantities, the limit")
    roles = {"s": "the Laplace variable"} | {f"{y}_offset": f"the offset of {y}" for y in spec.outputs}
    groups: dict[str, tuple[Any, ...]] = {
        "an equation": spec.equations,
        "an input": spec.inputs,
        "a noise": spec.noises,
        "a parameter": spec.parameters,
        "a derived quantity": spec.derived,
    }
    for role, entries in groups.items():
        for entry in entries:
            if not isinstance(entry.name, str) or not entry.name.isidentifier() or len(entry.name) > 100:
                raise SpecError(f"{entry.name!r} cannot name {role}: use letters, digits and underscores")
            if entry.name in roles:
                raise SpecError(f"{entry.name!r} is both {roles[entry.name]} and {role}")
            roles[entry.name] = role
    equations = [entry.name for entry in spec.equations]
    for output in spec.outputs:
        if output not in equations:
            raise SpecError(f"output {output!r} has no equation; {suggest(output, equations)}")
        if spec.outputs.count(output) > 1:
            raise SpecError(f"output {output!r} is listed twice")


def _check_uses(spec: Spec) -> None:
    def check(text: str, known: list[str], where: str) -> None:
        for name in parse(text).names():
            if name != "pi" and name not in known:
                raise SpecError(f"unknown name {name!r} in {where}; declare it, or {suggest(name, known)}")

    constants = [entry.name for entry in spec.parameters]
    for equation in spec.equations:
        check(equation.text, [*constants, *spec.signals, "s"], f"equation {equation.name}")
    for noise in spec.noises:
        check(noise.level, constants, f"the {noise.kind} of noise {noise.name}")
    for derived in spec.derived:
        check(derived.text, constants, f"derived quantity {derived.name}")
        constants.append(derived.name)
