"""Choose what each printed C function reads and writes, and the sizes and tables around them."""

from itertools import accumulate
from typing import Any

import sympy as sp

from symgen.codegen.literals import initialiser
from symgen.codegen.printer import Routine, by_output, routine
from symgen.symbolic import kalman
from symgen.symbolic.derivation import Derivation
from symgen.symbolic.steps import Steps

MAX_LANE_STATES = 20  # above this the difference form seldom keeps its digits
MAX_LANE_REGRESSORS = 84
MAX_UNROLLED = 3  # states or outputs; beyond it loops are as fast, and compile sooner
Arrays = dict[str, sp.Matrix | list]  # matrices by their place in C, which is a pattern in i and j
CHANGE = "phi_minus_I[{i}][{j}]"
BOTH_SIDES = "P[{i}][{j}] = P[{j}][{i}]"


def _entries(arrays: Arrays, zeros: bool = False) -> dict[str, sp.Expr]:
    """Each entry by its own place. A diagonal one of BOTH_SIDES has just one."""
    return {
        " = ".join(dict.fromkeys(pattern.format(i=i, j=j).split(" = "))): x
        for pattern, matrix in arrays.items()
        for i, row in enumerate(sp.Matrix(matrix).tolist())
        for j, x in enumerate(row)
        if zeros or x != 0
    }


def _places(arrays: Arrays) -> dict[sp.Symbol, str]:
    return {x: place for place, x in _entries(arrays).items() if x.is_Symbol}


def sizes(derivation: Derivation) -> dict[str, int]:
    spec, model, discrete = derivation.spec, derivation.continuous, derivation.discrete
    largest = max(len(block.states) for block in discrete.blocks)
    direct = any(model.D) or any(entry.hold != "zoh" for entry in spec.inputs)
    return {
        "PARAMETERS": len(spec.parameters),
        "DERIVED": len(spec.derived),
        "STATES": model.F.rows,
        "OUTPUTS": model.H.rows,
        "INPUTS": len(spec.inputs),
        "CHANNELS": len(model.channels),
        "NOISES": model.Gamma.cols,
        "STAR": sum(derivation.facts.indices),
        "BLOCKS": len(discrete.blocks),
        "LARGEST_BLOCK": largest,
        "SEEDS": 1 + max(column for _, column in discrete.seeds),
        "TERMS": 2 * ((3 * largest + 17) // 2),
        "SPARSE": int(0 in [*discrete.phi, *discrete.Q_d]),
        "FEEDTHROUGH": int(any(model.D)),
        "TAPS_EACH": 2 if any(derivation.facts.delayed) else int(direct),
    }


def _tables(derivation: Derivation) -> dict[str, list]:
    facts, discrete = derivation.facts, derivation.discrete
    return {
        "CHANNEL_INPUT": facts.channels,
        "DELAYED": facts.delayed,
        "SAMPLED": [state in facts.sampled for state in range(facts.states)],
        "SEED_COLUMN": [dict(discrete.seeds).get(state, -1) for state in range(facts.states)],
        "BLOCK_STATES": [state for block in discrete.blocks for state in block.states],
        "BLOCK_START": [0, *accumulate(len(block.states) for block in discrete.blocks)],
    }


def _coefficients(derivation: Derivation) -> dict[sp.Symbol, str]:
    """What later functions use and the interval does not change, which is worked out once."""
    steps, model, discrete = derivation.steps, derivation.continuous, derivation.discrete
    timeless = dict.fromkeys(steps.parameters.values())
    for symbol in steps.topic_of:
        if symbol not in steps.closed_forms and steps.formula(symbol).free_symbols <= timeless.keys():
            timeless[symbol] = None
    later = [*discrete.phi, *discrete.Q_d, *model.F, *model.H]
    between = steps.needed(later, lambda x: x in timeless or x in steps.closed_forms)
    used = sp.Tuple(*later, *map(steps.formula, between)).free_symbols
    return _places({"model->coefficient[{i}]": [symbol for symbol in timeless if symbol in used]})


def _model(derivation: Derivation, coefficients: dict[sp.Symbol, str]) -> dict[str, Routine]:
    steps, model, discrete = derivation.steps, derivation.continuous, derivation.discrete
    theta = _places({"theta[{i}]": list(steps.parameters.values())})
    members = {"F[{i}][{j}]": model.F, "B[{j}][{i}]": model.B, "Gamma[{j}][{i}]": model.Gamma}
    members |= {"H[{i}][{j}]": model.H, "D[{i}][{j}]": model.D, "drive[{i}][{j}]": discrete.drive}
    members |= {"intensity[{i}]": model.intensities, "R[{i}]": model.R}
    members |= {"delay[{i}]": [c.delay for c in model.channels], "coefficient[{i}]": list(coefficients)}
    continuous = _entries({f"model->{name}": matrix for name, matrix in members.items()})
    responses = {symbol: f"functions->column[{c}][{i}]" for symbol, (i, c) in discrete.responses.items()}
    grams = {symbol: f"functions->gram[{i}][{j}]" for symbol, (i, j) in discrete.grams.items()}
    # phi is linear in the responses, so the responses less their values at 0 give phi - I.
    ones = [*discrete.phi.diagonal(), *(x for x, at in discrete.responses.items() if at in discrete.seeds)]
    less_one = {symbol: f"{symbol}_minus_1" for symbol in ones}
    derived = derivation.derived
    return {
        "continuous": routine(steps, theta, continuous),
        "derived": routine(derived.steps, theta, _entries({"out[{i}]": derived.values}, zeros=True)),
        "phi": routine(steps, coefficients | responses, _entries({CHANGE: discrete.phi}), less_one),
        "noise": routine(steps, coefficients | grams, _entries({"Q_d[{i}][{j}]": discrete.Q_d})),
    }


def _products(derivation: Derivation, coefficients: dict[sp.Symbol, str]) -> dict[str, Routine]:
    """F, Phi - I and H times a state."""
    model, change = derivation.continuous, kalman.phi_minus_identity(derivation.discrete.phi)
    steps = Steps(reserved=[symbol.name for symbol in coefficients])
    x = kalman.vector(steps, "x", model.F.rows)
    state = _places({"x[{i}]": x})
    return {
        "rate": routine(steps, coefficients | state, _entries({"out[{i}]": model.F * x}, zeros=True)),
        "state_change": routine(steps, _places({CHANGE: change}) | state, _entries({"out[{i}]": change * x})),
        "observe": by_output([routine(steps, coefficients | state, {"return": y}) for y in model.H * x]),
    }


def _filter(derivation: Derivation, coefficients: dict[sp.Symbol, str]) -> dict[str, Routine]:
    """The filter's other steps, which a large model leaves to the runtime's loops."""
    H, change = derivation.continuous.H, kalman.phi_minus_identity(derivation.discrete.phi)

    def predict_covariance(steps: Steps) -> Routine:
        P, Q = kalman.symmetric(steps, "P", H.cols), kalman.symmetric(steps, "Q", H.cols)
        given = _places({CHANGE: change, "P[{i}][{j}]": P, "Q[{i}][{j}]": Q})
        after = kalman.predict_covariance(steps, change, P, Q)
        return routine(steps, given, _entries({BOTH_SIDES: after}), wide=True)

    def update_covariance(row: sp.Matrix) -> Routine:
        given = {symbol: place for symbol, place in coefficients.items() if row.has(symbol)}
        steps = Steps(reserved=[symbol.name for symbol in given])
        P, R = kalman.symmetric(steps, "P", H.cols), steps.symbol("R")
        S, K, after = kalman.update_covariance(steps, row, P, R)
        found = _entries({"K[{i}]": K}, zeros=True) | _entries({BOTH_SIDES: after, "return": [S]})
        return routine(steps, given | _places({"P[{i}][{j}]": P, "variance": [R]}), found, wide=True)

    def update_state(steps: Steps) -> Routine:
        x, K, eta = kalman.vector(steps, "x", H.cols), kalman.vector(steps, "K", H.cols), steps.symbol("eta")
        given = _places({"x[{i}]": x, "K[{i}]": K, "innovation": [eta]})
        return routine(steps, given, _entries({"x[{i}]": x + K * eta}), wide=True)

    return {
        "predict_covariance": predict_covariance(Steps()),
        "update_covariance": by_output([update_covariance(H[j, :]) for j in range(H.rows)]),
        "update_state": update_state(Steps()),
    }


def _standard_form(derivation: Derivation, coefficients: dict[sp.Symbol, str]) -> Routine:
    star, Phi = derivation.star, derivation.discrete.Phi_d
    given = {"form->Phi[{i}][{j}]": Phi, "form->L[{i}][{j}]": star.L_d, "form->alpha[{i}]": star.alpha}
    wanted = {f"form->{name}[{{i}}][{{j}}]": getattr(star, name) for name in ("M", "Phi_star", "L_star")}
    return routine(derivation.steps, coefficients | _places(given), _entries(wanted))


def holes(derivation: Derivation, star: bool = False) -> dict[str, Any]:
    """Everything that model.c.j2 leaves open. `star` adds the standard observable form."""
    coefficients, size = _coefficients(derivation), sizes(derivation)
    n, outputs, channels = size["STATES"], size["OUTPUTS"], size["CHANNELS"]
    regressors = n * (channels + 3) + channels * size["TAPS_EACH"]
    printed_filter = max(n, outputs) <= MAX_UNROLLED
    return {
        "sizes": size | {"COEFFICIENTS": len(coefficients)},
        "tables": {name: initialiser(values, "int") for name, values in _tables(derivation).items()},
        "small": n <= MAX_UNROLLED,
        "printed_filter": printed_filter,
        "time_lanes": outputs == 1 and n <= MAX_LANE_STATES and regressors <= MAX_LANE_REGRESSORS,
        "ipi_lanes": n > 1 and not channels and size["NOISES"] > 0,
        "star": star and _standard_form(derivation, coefficients),
        **_model(derivation, coefficients),
        **_products(derivation, coefficients),
        **(_filter(derivation, coefficients) if printed_filter else {}),
    }
