"""Choose what the printed functions of the frequency kernel read and write, and the tables around them."""

from itertools import accumulate
from typing import Any

import sympy as sp

from symgen.codegen.literals import initialiser
from symgen.codegen.printer import Routine, plain_routine, routine
from symgen.symbolic.derivation import Derivation
from symgen.symbolic.lanes import Lanes
from symgen.symbolic.response import Responses
from symgen.symbolic.steps import Steps

FILTERED, WHITE, SAMPLED = range(3)  # the kinds of noise


def _with_slopes(model: Responses, expr: sp.Expr) -> dict[int, sp.Expr]:
    """The value under 0, and the derivative by theta[k] under 1 + k."""
    return {0: expr} | {1 + k: slope for k, slope in model.slopes(expr).items()}


def _theta(steps: Steps) -> dict[sp.Symbol, str]:
    return {symbol: f"theta[{k}]" for k, symbol in enumerate(steps.parameters.values())}


def _duals(steps: Steps, values: list[sp.Expr]) -> Routine:
    return routine(steps, _theta(steps), {f"out[{k}]": x for k, x in enumerate(values) if x != 0})


def _state_space(derivation: Derivation) -> list[sp.Expr]:
    """In the order of sg_continuous."""
    if derivation.obstacle:
        return []
    m = derivation.continuous
    return [
        *m.F,
        *m.B,
        *m.Gamma,
        *m.H,
        *m.D,
        *m.intensities,
        *m.R,
        *(channel.delay for channel in m.channels),
    ]


def spectral_holes(derivation: Derivation) -> dict[str, Any]:
    """Everything that spectral.c.j2 leaves open."""
    spec, model = derivation.spec, Responses(derivation.spec)  # its own, as the lanes add steps to it
    groups = {
        "RESPONSE": [_with_slopes(model, x) for x in model.to_inputs],
        "NOISE": [_with_slopes(model, x) if x != 0 else {} for x in model.to_noises],
    }
    levels = {
        f"level[{w}][{k}]": x for w, level in enumerate(model.levels) for k, x in _with_slopes(model, level).items()
    }  # fmt: skip
    steps, lanes = model.steps, Lanes(model)
    slots = {
        name: lanes.values([x for entry in group for x in entry.values()]) for name, group in groups.items()
    }

    results = [*slots["RESPONSE"], *slots["NOISE"]]
    moving = steps.needed(results, lambda symbol: symbol not in lanes.kinds)
    used = sp.Tuple(*results, *map(steps.formula, moving)).free_symbols - lanes.kinds.keys()
    constants = (symbol for symbol in [*steps.parameters.values(), *steps.formulas] if symbol in used)
    places = {symbol: f"coefficient[{k}]" for k, symbol in enumerate(constants)}
    given = {lanes.omega: "angular"} | places

    tables: dict[str, list[int]] = {}
    for name, group in groups.items():
        tables[f"{name}_START"] = [0, *accumulate(map(len, group))]
        tables[f"{name}_BY"] = [k for entry in group for k in entry]
    tables["NOISE_KIND"] = [
        SAMPLED if noise.kind == "variance" else FILTERED if filtered else WHITE
        for noise, filtered in zip(spec.noises, model.filtered)
    ]
    state_space = _state_space(derivation)
    return {
        "sizes": {
            "PARAMETERS": len(spec.parameters),
            "DERIVED": len(spec.derived),
            "OUTPUTS": len(spec.outputs),
            "INPUTS": len(spec.inputs),
            "NOISES": len(spec.noises),
            "COEFFICIENTS": len(places),
            "SLOTS": max(map(len, slots.values())),
            "STATE_SPACE": len(state_space),
        },
        "tables": {name: initialiser(values, "int") for name, values in tables.items()},
        "coefficients": plain_routine(steps, _theta(steps), {at: x for x, at in places.items()} | levels, {}),
        **{
            name.lower(): plain_routine(
                steps, given, {f"out[{k}]": x for k, x in enumerate(values)}, lanes.kinds
            )
            for name, values in slots.items()
        },
        "derived": _duals(derivation.derived.steps, derivation.derived.values),
        "state_space": _duals(derivation.steps, state_space),
    }
