"""The online adaptive filter as C, with its test vectors and self-test."""

from typing import Any

import numpy as np

from symgen.codegen.companions import tracker_interface, tracker_source
from symgen.codegen.literals import definition, initialiser
from symgen.codegen.render import render
from symgen.codegen.source import banner
from symgen.export.subject import Subject
from symgen.online.settings import Settings
from symgen.online.tracker import Tracker

SAMPLES = 1000


def _fields(settings: Settings) -> dict[str, str]:
    """sg_tracker_settings as C."""
    fields = {name: repr(getattr(settings, name)) for name in ("dt", "forgetting", "every", "gradient")}
    fields["count"] = str(len(settings.free))
    for kind, names in ("int", ("free", "linear")), ("double", ("theta", "lower", "upper", "knee")):
        fields |= {name: f"(const {kind}[]){initialiser(getattr(settings, name), kind)}" for name in names}
    return fields


def tracker_files(subject: Subject, options: dict[str, Any]) -> dict[str, str]:
    """Each file's text by its name."""
    fit, name = subject.fit, subject.name
    tracker = Tracker(fit.kernel, fit, subject.dt, **options)
    settings, (y, u) = tracker.settings, subject.simulated(SAMPLES)
    tracker.update(y, u if u.size else None)
    keys, start = list(tracker.params), np.array(settings.theta)
    end = np.array(list(tracker.params.values()))[: len(start)]
    # Compilers and vector widths round differently, and a few hundred samples make the moves ill-conditioned.
    vectors = {"THETA": end, "TOLERANCE": 1e-6 * (np.abs(end) + np.abs(end - start)), "Y": y, "U": u}
    criterion = f"IPI with a horizon of {settings.window}" if settings.window > 1 else "the likelihood"
    summary = [*subject.summary(), "", *(f"values[{k}]: {key}" for k, key in enumerate(keys))]
    summary += ["", f"The tracker moves {', '.join(tracker.names) or 'nothing'} by {criterion}."]
    if any(fit.kernel.facts.delayed):
        summary.append(f"A delay can grow to {settings.history - 4} samples.")
    holes = banner(fit.spec, summary, "export") | {
        "name": name,
        "count": len(keys),
        "interface": tracker_interface(name),
        "tracker": tracker_source(subject.derivation, settings.window, settings.history, name),
        "fields": _fields(settings),
        "samples": len(y),
        "vectors": {key: definition(values) for key, values in vectors.items()},
    }
    templates = {".h": ".h", ".c": "_fitted.c", "_vectors.h": "_vectors.h", "_check.c": "_check.c"}
    return {
        f"{name}_tracker{ending}": render(f"export/tracker{template}.j2", **holes)
        for ending, template in templates.items()
    }
