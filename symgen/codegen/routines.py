"""Choose what each printed C function reads and writes, and the sizes and tables around them."""

from collections.abc import Collection
from itertools import accumulate
from typing import Any

import sympy as sp

from symgen.codegen.printer import Writer
from symgen.symbolic.derivation import Derivation

MAX_LANE_STATES = 20  # above this the difference form seldom keeps its digits
MAX_LANE_REGRESSORS = 84


def _entries(pattern: str, matrix: sp.Matrix, zeros: bool = False) -> dict[str, sp.Expr]:
    """C places, from a pattern in i and j, for the entries of a matrix."""
    rows = enumerate(matrix.tolist())
    return {pattern.format(i=i, j=j): x for i, row in rows for j, x in enumerate(row) if zeros or x != 0}


def _places(pattern: str, matrix: sp.Matrix) -> dict[sp.Symbol, str]:
    return {x: place for place, x in _entries(pattern, matrix).items() if x.is_Symbol}


def _sizes(derivation: Derivation, kept: int) -> dict[str, int]:
    spec, model, discrete = derivation.spec, derivation.continuous, derivation.discrete
    largest = max(len(block.states) for block in discrete.blocks)
    direct = any(model.D) or any(entry.hold != "zoh" for entry in spec.inputs)
    return {
        "PARAMETERS": len(spec.parameters),
        "DERIVED": len(spec.derived),
        "STATES": model.F.rows,
        "OUTPUTS": model.H.rows,
        "CHANNELS": len(model.channels),
        "NOISES": model.Gamma.cols,
        "STAR": sum(derivation.facts.indices),
        "BLOCKS": len(discrete.blocks),
        "LARGEST_BLOCK": largest,
        "SEEDS": 1 + max(column for _, column in discrete.seeds),
        "TERMS": 2 * ((3 * largest + 17) // 2),
        "KEPT": kept,
        "SPARSE": int(0 in [*discrete.phi, *discrete.Q_d]),
        "FEEDTHROUGH": int(any(model.D)),
        "TAPS_EACH": 2 if any(derivation.facts.delayed) else int(direct),
    }


def _tables(derivation: Derivation) -> dict[str, list[int]]:
    facts, discrete = derivation.facts, derivation.discrete
    return {
        "CHANNEL_INPUT": facts.channels,
        "DELAYED": list(map(int, facts.delayed)),
        "SAMPLED": [int(state in facts.sampled) for state in range(facts.states)],
        "SEED_COLUMN": [dict(discrete.seeds).get(state, -1) for state in range(facts.states)],
        "BLOCK_STATES": [state for block in discrete.blocks for state in block.states],
        "BLOCK_START": [0, *accumulate(len(block.states) for block in discrete.blocks)],
    }


def holes(derivation: Derivation, parts: Collection[str]) -> dict[str, Any]:
    """Everything that the kernel's templates leave open."""
    steps, model, discrete = derivation.steps, derivation.continuous, derivation.discrete
    writer, n = Writer(steps), model.F.rows
    theta = {symbol: f"theta[{k}]" for k, symbol in enumerate(steps.parameters.values())}

    # What does not depend on the interval is worked out once, and kept for the other functions.
    timeless = set(theta)
    for symbol in steps.topic_of:
        if symbol not in steps.closed_forms and steps.formula(symbol).free_symbols <= timeless:
            timeless.add(symbol)
    later = [*discrete.phi, *discrete.Q_d, *model.F, *model.H]
    between = steps.needed(later, lambda x: x in timeless or x in steps.closed_forms)
    used = sp.Tuple(*later, *map(steps.formula, between)).free_symbols
    kept = [symbol for symbol in [*theta, *steps.topic_of] if symbol in used and symbol in timeless]
    coefficients = {symbol: f"m->kept[{k}]" for k, symbol in enumerate(kept)}

    continuous = _entries("m->F[{i}][{j}]", model.F) | _entries("m->drive[{i}][{j}]", discrete.drive)
    continuous |= _entries("m->B[{j}][{i}]", model.B) | _entries("m->Gamma[{j}][{i}]", model.Gamma)
    continuous |= _entries("m->H[{i}][{j}]", model.H) | _entries("m->D[{i}][{j}]", model.D)
    continuous |= _entries("m->intensity[{i}]", sp.Matrix(model.intensities)) | _entries(
        "m->R[{i}]", sp.Matrix(model.R)
    )
    continuous |= _entries("m->delay[{i}]", sp.Matrix([channel.delay for channel in model.channels]))
    continuous |= {place: symbol for symbol, place in coefficients.items()}

    # phi is linear in the responses, so the responses less their values at 0 give phi - I.
    responses = {symbol: f"f->column[{c}][{i}]" for symbol, (i, c) in discrete.responses.items()}
    grams = {symbol: f"f->gram[{i}][{j}]" for symbol, (i, j) in discrete.grams.items()}
    x = sp.Matrix([steps.symbol(f"x{i + 1}") for i in range(n)])
    state = _places("x[{i}]", x)
    sizes = _sizes(derivation, len(kept))
    regressors = n * (sizes["CHANNELS"] + 3) + sizes["CHANNELS"] * sizes["TAPS_EACH"]
    found = {
        "sizes": sizes,
        "tables": _tables(derivation),
        "small": n <= 3,
        "lanes": model.H.rows == 1 and n <= MAX_LANE_STATES and regressors <= MAX_LANE_REGRESSORS,
        "ipi_lanes": n > 1 and not model.channels and model.Gamma.cols > 0,
        "continuous": writer.routine(theta, continuous),
        "phi": writer.routine(coefficients | responses, _entries("E[{i}][{j}]", discrete.phi)),
        "noise": writer.routine(coefficients | grams, _entries("Q[{i}][{j}]", discrete.Q_d)),
        "rate": writer.routine(coefficients | state, _entries("out[{i}]", model.F * x, zeros=True)),
        "change": writer.routine(
            _places("E[{i}][{j}]", discrete.phi) | state, _entries("out[{i}]", discrete.phi * x)
        ),
        "observe": [writer.routine(coefficients | state, {"y": row}) for row in model.H * x],
        "derived": writer.routine(theta, _entries("out[{i}]", sp.Matrix(model.derived), zeros=True)),
    }
    if "star" in parts:
        star = derivation.star
        given = _places("s->Phi[{i}][{j}]", discrete.Phi_d) | _places("s->L[{i}][{j}]", star.L_d)
        given |= _places("s->alpha[{i}]", sp.Matrix(star.alpha))
        wanted = _entries("s->M[{i}][{j}]", star.M) | _entries("s->Phi_star[{i}][{j}]", star.Phi_star)
        found["star"] = writer.routine(
            coefficients | given, wanted | _entries("s->L_star[{i}][{j}]", star.L_star)
        )
    return found
