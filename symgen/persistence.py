"""A fit as JSON: the dictionary for other programs, and the file that can be loaded again."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.files import write
from symgen.inference.blackbox import BlackBox
from symgen.inference.diagnostics import Diagnostic
from symgen.inference.estimate import Estimate
from symgen.inference.intervals import interval
from symgen.inference.swept import KINDS, Swept
from symgen.kernel.kernel import CONSTANT, PREDICTOR, STATIONARY, Kernel
from symgen.mdb.frequency import bands
from symgen.optimise.trust_region import Outcome
from symgen.report.findings import Agreement, Findings, Origin
from symgen.report.summary import CRITERIA, HOLDS, units
from symgen.spec.schema import from_table
from symgen.version import VERSION

KIND, FORMAT = "symgen fit", 2  # a fit in time needs only format 1, and is written in that
START_MODES = {"stationary": STATIONARY, "constant": CONSTANT, "predictor": PREDICTOR}
OPTIONAL = {
    "undetermined": [],
    "combinations": {},
    "lead": 0.0,
    "frequency": None,
}  # fields that a file may lack
NUMBER, NOTHING = (int, float), type(None)
FIGURE = (int, float, NOTHING)
CANDIDATE = {"poles": int, "zeros": int, "delay": object, "disturbance": object}
CANDIDATE |= {"loglike": FIGURE, "bic": FIGURE, "chosen": object, "error": object}  # type: ignore[dict-item]
FRACTIONS = dict.fromkeys(("reals", "pairs", "outputs", "inputs"), int) | {"delay": bool}
FRACTIONS |= {"powers": [int], "unstable": [int]}  # type: ignore[dict-item]
SWEPT = {
    "kind": set(KINDS),
    "span": [NUMBER],
    "points": int,
    "bands": object,
    "aliased": bool,
    "nuisance": int,
}
SWEPT |= {"unused": [str], "errors": str}


def _plain(value: Any, infinities: bool = False) -> Any:
    """Only what JSON has. What is not finite becomes None, or with `infinities` the text "inf" or "-inf"."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item, infinities) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item, infinities) for item in value]
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if value is None or isinstance(value, (str, int)):
        return value
    value = float(value)
    return value if math.isfinite(value) else str(value) if infinities and math.isinf(value) else None


def as_dict(estimate: Estimate, findings: Findings) -> dict[str, Any]:
    def take(*names: str) -> dict[str, Any]:
        return {name: getattr(estimate, name) for name in names}

    return _plain(
        {"model": estimate.spec.name}
        | take("converged", "criterion", "samples", "params", "stderr")
        | {
            "intervals": {name: interval(estimate, name) for name in estimate.params},
            "units": units(estimate, findings.origin),
        }
        | estimate.roots()
        | take("loglike", "aic", "bic")
        | {
            "fit_percent": findings.agreement and findings.agreement._asdict(),
            "diagnostics": [{"code": item.code, "message": item.message} for item in findings.diagnostics],
        }
        | take("notes", "on_bound", "names", "cov", "offsets", "initial", "holds", "dt", "observations")
        | take("iterations", "evaluations", "candidates")
        | {"undetermined": [name for name, error in estimate.stderr.items() if error == math.inf]}
        | take("combinations", "lead")
        | {"frequency": estimate.frequency and {key: getattr(estimate.frequency, key) for key in SWEPT}}
        | {"data": findings.origin._asdict()}
    )


def save(estimate: Estimate, findings: Findings, path: str | os.PathLike[str]) -> Path:
    kernel = estimate.kernel
    model = {"fractions": kernel.structure} if isinstance(kernel, BlackBox) else {"spec": kernel.spec.table()}
    rest = model | {
        "start_mode": next(name for name, mode in START_MODES.items() if mode == estimate.start_mode),
        "initial_states": estimate.initial_states,
        "outcome": estimate.outcome.name.lower(),
        "history": estimate.history,
        "settings": _plain(estimate.settings, infinities=True),
    }
    table = (
        {"kind": KIND, "format": FORMAT if estimate.frequency else 1, "symgen": VERSION}
        | as_dict(estimate, findings)
        | _plain(rest)
    )
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in table.items())
    return write(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _conforms(value: Any, shape: Any) -> bool:
    """A shape is a type or several, a set of words, [every item's shape], or shapes by key (str for all)."""
    if isinstance(shape, list):
        return isinstance(value, list) and all(_conforms(item, shape[0]) for item in value)
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            return False
        if str in shape:
            return _conforms(list(value.values()), [shape[str]])
        return all(key in value and _conforms(value[key], inner) for key, inner in shape.items())
    if isinstance(shape, set):
        return isinstance(value, str) and value in shape
    return isinstance(value, shape) and not (isinstance(value, float) and not math.isfinite(value))


class _Table:
    """A saved fit's fields, each checked as it is taken."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def require(self, key: str, right: bool) -> None:
        if not right:
            raise DataError(f"'{key}' is " + ("not valid" if key in self.fields else "missing"))

    def take(self, key: str, shape: Any) -> Any:
        self.require(key, key in self.fields and _conforms(self.fields[key], shape))
        return self.fields[key]

    def positive(self, key: str, shape: Any = int) -> Any:
        self.require(key, self.take(key, shape) > 0)
        return self.fields[key]

    def matrix(self, key: str, rows: int, columns: int, entry: Any = NUMBER) -> np.ndarray:
        self.require(key, [len(row) for row in self.take(key, [[entry]])] == [columns] * rows)
        return np.array(self.fields[key], float).reshape(rows, columns)

    def figures(self, key: str, names: list[str]) -> dict[str, float]:
        values = self.take(key, dict.fromkeys(names, FIGURE))
        return dict(zip(names, _floats([values[name] for name in names])))


def _floats(values: list[float | None]) -> list[float]:
    return np.array(values, float).tolist()


def _settings(table: _Table) -> dict[str, Any]:
    settings = dict(table.take("settings", dict))
    fixed, bounds = settings.get("fixed") or {}, settings.get("bounds") or {}
    table.require("settings", _conforms(fixed, {str: FIGURE}) and _conforms(bounds, {str: list}))
    if bounds:
        settings["bounds"] = {
            name: tuple(float(end) if end in ("inf", "-inf") else end for end in pair)
            for name, pair in bounds.items()
        }
    return settings


def _swept(table: _Table) -> Swept | None:
    if table.fields["frequency"] is None:
        return None
    given = table.take("frequency", SWEPT)
    table.require("frequency", len(given["span"]) == 2)
    band = None if given["bands"] is None else bands(given["bands"])
    given = given | {"span": tuple(given["span"]), "bands": band, "unused": tuple(given["unused"])}
    swept, saved = Swept(**{key: given[key] for key in SWEPT}), table.take("intervals", {str: [FIGURE]})
    table.require("intervals", all(len(pair) == 2 for pair in saved.values()))
    for name, (low, high) in saved.items() if swept.kind == "band" else ():
        if low is not None and table.fields["stderr"].get(name):
            swept.intervals[name, 0.95] = low, math.inf if high is None else high
    return swept


def _kernel(table: _Table) -> Kernel:
    if "fractions" not in table.fields:
        return Kernel(from_table(table.take("spec", dict), table.take("model", str)))
    structure = {key: table.take("fractions", FRACTIONS)[key] for key in FRACTIONS}
    table.require("fractions", BlackBox.possible(**structure))
    table.require("frequency", table.fields["frequency"] is not None)
    return BlackBox(**structure)


def _estimate(table: _Table) -> Estimate:
    kernel = _kernel(table)
    black = isinstance(kernel, BlackBox)
    runs, inputs = len(table.take("offsets", list)), [entry.name for entry in kernel.spec.inputs]
    table.require("offsets", runs > 0)
    entries = kernel.entry_names(runs)
    table.take("params", dict.fromkeys(entries, NUMBER))
    params = table.figures("params", entries + kernel.derived_names)
    names, holds = table.take("names", [set(entries)]), table.take("holds", dict.fromkeys(inputs, set(HOLDS)))
    table.require("names", names == [name for name in entries if name in names])
    table.require("history", bool(table.take("history", [FIGURE])))
    undetermined, combinations = (
        table.take("undetermined", [set(params)]),
        table.take("combinations", {str: [FIGURE]}),
    )
    table.require("combinations", all(len(pair) == 2 for pair in combinations.values()))
    table.require("lead", table.take("lead", NUMBER) >= 0)
    return Estimate(
        kernel=kernel,
        theta=np.array([params[name] for name in entries]),
        params=params,
        stderr=table.figures("stderr", list(params)) | dict.fromkeys(undetermined, math.inf),
        names=names,
        cov=table.matrix("cov", len(names), len(names), FIGURE),
        on_bound=table.take("on_bound", [set(names)]),
        loglike=_floats([table.take("loglike", FIGURE)])[0],
        criterion=table.take("criterion", set(CRITERIA)),
        start_mode=START_MODES[table.take("start_mode", set(START_MODES))],
        initial_states=table.matrix("initial_states", runs, kernel.facts.states),
        holds={name: holds[name] for name in inputs},
        dt=float(table.positive("dt", NUMBER)),
        samples=table.positive("samples"),
        observations=table.positive("observations"),
        outcome=Outcome[table.take("outcome", {outcome.name.lower() for outcome in Outcome}).upper()],
        evaluations=table.take("evaluations", int),
        history=_floats(table.fields["history"]),
        settings=_settings(table),
        notes=tuple(table.take("notes", [str])),
        candidates=tuple(table.take("candidates", [CANDIDATE | {"score": FIGURE} if black else CANDIDATE])),
        combinations={name: (_floats(pair)[0], _floats(pair)[1]) for name, pair in combinations.items()},
        lead=table.fields["lead"],
        frequency=_swept(table),
    )


def _findings(table: _Table, kernel: Kernel) -> Findings:
    shapes = [str], [str], [str], {str: str}, str, bool
    data = table.take("data", dict(zip(Origin._fields, shapes)))
    origin, agreement = Origin(*(data[key] for key in Origin._fields)), None
    counts = len(kernel.spec.outputs), len(kernel.spec.inputs)
    table.require("data", (len(origin.outputs), len(origin.inputs)) == counts)
    if table.take("fit_percent", object) is not None:
        percent = table.take("fit_percent", {"simulation": [FIGURE], "one_step": [FIGURE], "samples": int})
        agreement = Agreement(
            _floats(percent["simulation"]), _floats(percent["one_step"]), percent["samples"]
        )
    items = table.take("diagnostics", [{"code": str, "message": str}])
    return Findings(origin, agreement, [Diagnostic(item["code"], item["message"]) for item in items])


def _parsed(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            start = file.read(256)
            if not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                raise DataError(
                    f"{path} is not a saved fit: it " + ("is not a JSON object" if start else "is empty")
                )
            content = start + file.read()
    except OSError as error:
        raise DataError(f"{path}: cannot read the file: {error.strerror or error}") from None
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is damaged or cut short: its JSON is not valid ({error})") from None


def load(path: str | os.PathLike[str]) -> tuple[Estimate, Findings]:
    """The saved Estimate, and what its data said about it."""
    fields = _parsed(Path(path).expanduser())
    if fields.get("kind") != KIND:
        raise DataError(f"{path} is not a saved fit: write one with fit.save() or symgen fit --save")
    if isinstance(version := fields.get("format"), int) and version > FORMAT:
        raise DataError(
            f"{path} has format {version}, from symgen {fields.get('symgen')!r:.20}, but symgen {VERSION} "
            f"reads up to format {FORMAT}: upgrade symgen"
        )
    try:
        table = _Table(OPTIONAL | fields)
        table.positive("format")
        estimate = _estimate(table)
        return estimate, _findings(table, estimate.kernel)
    except (DataError, SpecError, OverflowError) as error:
        raise DataError(f"{path} is damaged: {error}") from None
