"""The tables of a fit's summary."""

import math
import re
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from symgen.inference.blackbox import BlackBox
from symgen.inference.estimate import Estimate
from symgen.inference.intervals import interval
from symgen.mdb.units import hertz, restated, seconds_in
from symgen.report.findings import Findings, Origin
from symgen.report.layout import Section, Summary

RUNS_LISTED = 8
BRIEF = 20  # parameters of a black box, beyond which only its poles are listed
POLES_LISTED, CANDIDATES_LISTED = 32, 6  # of a black box; a pair counts once
STRONG = 0.95  # a correlation worth a mention
CRITERIA = {"ml": "maximum likelihood (ml)", "ipi": "indirect index (ipi)"}
HOLDS = {
    "zoh": "zoh (held between samples)",
    "foh": "foh (linear between samples)",
    "bandlimited": "band-limited",
}
STARTS = {"stationary": "stationary (drawn from the model's own distribution)", "estimate": "estimated"}


def units(estimate: Estimate, origin: Origin) -> dict[str, str]:
    """The unit of each entry of `params`; empty if unknown."""
    spec = estimate.spec
    known = {p.name: restated(p.unit, origin.time_unit) for p in spec.parameters}
    known |= {entry.name: restated(entry.unit, origin.time_unit) for entry in spec.derived}
    offsets = estimate.kernel.entry_names(len(estimate.offsets))[len(spec.parameters) :]
    known |= {name: origin.units.get(output, "") for name, output in zip(offsets, cycle(origin.outputs))}
    return {name: known[name] for name in estimate.params}


def _figure(value: float | None, form: str = ".5g") -> str:
    return "-" if value is None or math.isnan(value) else format(value + 0.0, form)


def _plural(count: int, word: str) -> str:
    return f"{count} {word}{'s' * (count != 1)}"


def _listed(label: str, lines: list[str]) -> list[tuple[str, str]]:
    return [("" if k else label, line) for k, line in enumerate(lines)]


def _setting(estimate: Estimate, origin: Origin) -> Section:
    spec, runs = estimate.spec, len(estimate.offsets)
    model = [f"{entry.name} = {entry.text}" for entry in spec.equations]
    swept = estimate.frequency
    if not (swept and swept.kind == "response"):
        model += ["; ".join(f"{noise.name} has {noise.kind} {noise.level}" for noise in spec.noises)]
    size = _plural(estimate.samples, "sample") + f" in {runs} runs" * (runs > 1)
    if missing := (not swept) * (estimate.samples * len(spec.outputs) - estimate.observations):
        size += f", {_plural(missing, 'value')} missing" + " or left out" * bool(estimate.lead)
    if not origin.even:
        size += ", unevenly spaced"
    sources = [source for source in origin.sources if source]
    if len(sources) > RUNS_LISTED:
        sources[RUNS_LISTED - 1 :] = [f"and {len(sources) - RUNS_LISTED + 1} more"]
    if not sources:
        size += f", {'dt' if origin.even else 'typically'} = {estimate.dt:.6g} {origin.time_unit}"
    loss = estimate.settings.get("loss")
    criterion = CRITERIA[estimate.criterion] + (", robust loss" if loss == "robust" else "")
    ending = "converged in" if estimate.converged else "NOT CONVERGED after"
    data = [*sources, size] if runs > 1 or missing or not sources else sources
    holds = _listed("Hold", [f"{name}: {HOLDS[hold]}" for name, hold in estimate.holds.items()])
    treatment = [("Initial state", STARTS[estimate.initial]), *holds]
    if swept:
        ends = swept.bands if swept.bands and len(swept.bands) > 1 else [swept.span]
        ranges = ", ".join(f"{low:.6g} to {min(high, swept.span[1]):.6g}" for low, high in ends)
        points = _plural(swept.points, "line" if swept.kind == "band" else "point")
        data = [
            *(data if swept.kind == "band" else sources),
            f"{swept.kind}: {points}, {ranges} {hertz(origin.time_unit)}",
        ]
        treatment = [("Errors", swept.errors)] * bool(swept.errors) + holds * (swept.kind == "band")
    rows = [
        *_listed("Model", model),
        *_listed("Data", data),
        ("Criterion", f"{criterion}; {ending} {_plural(estimate.iterations, 'iteration')}"),
        *treatment,
    ]
    return Section(f"Fit of {spec.name}", rows)


def _quality(estimate: Estimate, findings: Findings) -> Section:
    rows = [
        ("Log-likelihood", f"{estimate.loglike:.3f}"),
        ("AIC, BIC", f"{estimate.aic:.2f}, {estimate.bic:.2f} ({_plural(estimate.unknowns, 'unknown')})"),
    ]
    if not (agreement := findings.agreement):
        return Section("Quality", rows)
    if estimate.frequency:
        misfit = 100 - agreement.simulation[0]
        return Section(
            "Quality", rows + [("Misfit", f"{misfit:.3g}% of the response, in rms")] * (misfit >= 0)
        )
    names, predicted = findings.origin.outputs, "each sample from the samples before it"
    if estimate.spec.inputs and not estimate.kernel.facts.noises:
        predicted = "the same, as the model has no process noise"
    for label, figures, meaning in (
        ("Simulation fit", agreement.simulation, "from the input alone"),
        ("One-step fit", agreement.one_step, predicted),
    ):
        if not np.isnan(figures).all():
            parts = (
                f"{name} " * (len(names) > 1) + _figure(x, ".2f") + "%" for name, x in zip(names, figures)
            )
            rows.append((label, f"{', '.join(parts)} ({meaning})"))
    partial = agreement.samples < estimate.samples
    return Section(
        "Quality", rows, footnote=f"Percentages are of the first {agreement.samples} samples." * partial
    )


def _row(estimate: Estimate, name: str, unit: str) -> list[str]:
    value, error = estimate.params[name], estimate.stderr[name]
    if error == math.inf:
        return [name, "not determined", "", "", "", unit]
    if name in estimate.on_bound or not error > 0:
        remark = "on bound" if name in estimate.on_bound else "fixed" if error == 0 else "-"
        return [name, _figure(value, ".6g"), remark, "", "", unit]
    sharp = math.log10(abs(value) / error) if 0 < abs(value) / error < math.inf else 0
    form = f"#.{min(max(int(sharp) + 3, 5), 15)}g"  # enough digits to show the error
    ends = (_figure(end, form if end else "g") for end in interval(estimate, name))
    return [name, *(cell.rstrip(".") for cell in (_figure(value, form), f"{error:#.3g}", *ends)), unit]


def _correlated(estimate: Estimate) -> str:
    size = np.sqrt(np.abs(estimate.cov.diagonal()))
    size = np.where((size > 0) & ~np.isin(estimate.names, estimate.undetermined), size, np.inf)
    matrix = np.triu(estimate.cov / size / size[:, None], 1)
    pairs = sorted(np.argwhere(np.abs(matrix) > STRONG).tolist(), key=lambda at: -abs(matrix[tuple(at)]))
    named = [f"{estimate.names[i]} and {estimate.names[j]} ({matrix[i, j]:.3f})" for i, j in pairs[:3]]
    more = f", and {_plural(len(pairs) - 3, 'more pair')}" * (len(pairs) > 3)
    return f"Strongly correlated: {', '.join(named)}{more}." if named else ""


def _time_note(estimate: Estimate, time_unit: str) -> str:
    """What the units cannot say: that the second in them, open or hidden, need not be the data's."""
    labels = {p.name: p.unit for p in estimate.spec.parameters} | {
        d.name: d.unit for d in estimate.spec.derived
    }
    if not time_unit:
        timed = re.search(r"\b(s|Hz)\b", " ".join(labels.values()))
        return "The data state no unit of time: s stands for theirs, and Hz for cycles in it." * bool(timed)
    kept = [
        name
        for name, label in labels.items()
        if re.search(r"\b(s|Hz|J|F|H|kg)\b", label) and restated(label, time_unit) == label
    ]
    if seconds_in(time_unit) == 1 or not kept:
        return ""
    return (
        f"Time is in {time_unit}, but the units of {', '.join(kept)} assume seconds; no value is converted."
    )


def _estimates(estimate: Estimate, origin: Origin) -> Section:
    unit, kernel, outputs = units(estimate, origin), estimate.kernel, len(estimate.spec.outputs)
    unused = estimate.frequency.unused if estimate.frequency else ()
    offsets = [name for name in estimate.params if name not in kernel.names + kernel.derived_names]
    offsets = [
        name for name in offsets[: RUNS_LISTED * outputs] if estimate.stderr[name] or estimate.params[name]
    ]
    rows = [_row(estimate, name, unit[name]) for name in kernel.names + offsets if name not in unused]
    if kernel.derived_names:
        rows += [
            ["derived:", *[""] * 5],
            *(_row(estimate, name, unit[name]) for name in kernel.derived_names),
        ]
    header = ["", "estimate", "std err", "[2.5%", "97.5%]", "unit" * any(unit.values())]
    notes = [_correlated(estimate)]
    if len(estimate.offsets) > RUNS_LISTED:
        notes.append("The other runs' offsets are in fit.offsets.")
    notes.append(_time_note(estimate, origin.time_unit))
    return Section("Parameters", rows, "<>>>><", header, " ".join(filter(None, notes)))


def _roots(estimate: Estimate, origin: Origin) -> Section:
    rows = []
    for kind, roots in zip(("pole", "zero", "noise pole"), estimate.roots().values()):
        for root in (root for root in roots.tolist() if root.imag >= 0):
            place = _figure(root.real) + f" +/- {root.imag:.5g}j" * bool(root.imag)
            damping = _figure(-root.real / abs(root), ".4g") if root.imag else ""
            constant = _figure(-1 / root.real) if root.real < 0 and kind != "zero" else ""
            constant = "unstable" if root.real > 0 and kind != "zero" else constant
            rows.append([kind, place, _figure(abs(root) / (2 * math.pi)), damping, constant])
    unit = origin.time_unit or "unit of time"
    return Section(
        f"Poles and zeros (radians per {unit})",
        rows,
        "<>>>>",
        ["", "location", "frequency", "damping", "time constant"],
        f"Frequency is the undamped one, in {hertz(origin.time_unit)}.",
    )


def _poles(estimate: Estimate, kernel: BlackBox, origin: Origin) -> Section:
    """A row for each real pole and each pair, by rising frequency."""

    def cells(name: str) -> list[str]:
        return _row(estimate, name, "")[1:3] if name in estimate.params else ["", ""]

    names = [name for name in kernel.names[: kernel.shared] if name.startswith(("corner", "f"))]
    names.sort(key=lambda name: abs(estimate.params[name]))
    rows = [[name, *cells(name), *cells(name.replace("f", "zeta") * name.startswith("f"))] for name in names]
    if len(rows) > POLES_LISTED:
        rows[POLES_LISTED:] = [[f"{len(rows) - POLES_LISTED} more", *[""] * 4]]
    rows += [["L", *cells("L"), "", ""]] * ("L" in estimate.params)
    return Section(
        _plural(len(estimate.poles), "pole")
        + f", common to {math.prod(kernel.shape)} responses" * (kernel.shape != (1, 1)),
        rows,
        "<>>>>",
        ["", "frequency", "std err", "zeta", "std err"],
        f"Frequency is the undamped one, in {hertz(origin.time_unit)}. "
        f"All {len(kernel.names)} parameters are in fit.params.",
    )


def _candidates(candidates: tuple[dict[str, Any], ...], listed: int | None = None) -> Section:
    """With `listed`, only so many of the best, and the chosen one."""

    key, label = ("score", "adjusted BIC") if all("score" in row for row in candidates) else ("bic", "BIC")

    def bic(row: dict[str, Any]) -> float:
        return math.inf if row[key] is None or math.isnan(row[key]) else row[key]

    best, rows = min(map(bic, candidates)), []
    for rank, row in enumerate(sorted(candidates, key=bic)):
        if listed and rank >= listed and not row["chosen"]:
            continue
        disturbance = str(row["disturbance"] or "none")
        structure = [str(row["poles"]), str(row["zeros"]), "yes" if row["delay"] else "no", disturbance]
        figures = [row["loglike"], bic(row), bic(row) - best] if bic(row) < math.inf else [None] * 3
        remark = "chosen" if row["chosen"] else str(row["error"] or "")
        remark = remark if len(remark) <= 40 else remark[:37] + "..."
        rows.append([*structure, *(_figure(x, ".2f") for x in figures), remark])
    header = ["poles", "zeros", "delay", "disturbance", "log-likelihood", label, "excess", ""]
    return Section("Candidates, best first", rows, ">>>>>>><", header)


def _sections(estimate: Estimate, findings: Findings) -> Iterator[Section]:
    yield _setting(estimate, findings.origin)
    kernel = estimate.kernel
    if isinstance(kernel, BlackBox) and len(kernel.names) > BRIEF:
        yield _poles(estimate, kernel, findings.origin)
    else:
        yield _estimates(estimate, findings.origin)
        yield _roots(estimate, findings.origin)
    yield _quality(estimate, findings)
    if estimate.candidates:
        yield _candidates(estimate.candidates, CANDIDATES_LISTED if isinstance(kernel, BlackBox) else None)
    yield Section("Notes", [("-", note) for note in estimate.notes])
    rows = [("!", item.message) for item in findings.diagnostics]
    if not findings.agreement:
        rows.append(("-", "The residuals were not checked, because this fit holds no data."))
    yield Section("Diagnostics", rows) if rows else Section("Diagnostics", [["No check found a fault."]], "<")


def summarise(estimate: Estimate, findings: Findings) -> Summary:
    return Summary.of([section for section in _sections(estimate, findings) if section.rows])
