"""phi(T) and Q_d, (17) to (22), written over fundamental functions.

For a section in observable form with denominator A(s), the fundamental functions are h_k, the k-th
derivative of the impulse response of 1/A(s), and the Gram integrals g_ij of h_i h_j. States that are
coupled in any other way take their own responses to each other as fundamental functions.
"""

from dataclasses import dataclass, field
from functools import cache, partial
from itertools import combinations_with_replacement

import sympy as sp

from symgen.symbolic.continuous import Continuous
from symgen.symbolic.functions import Gram, Response
from symgen.symbolic.steps import Steps, indexed

MAX_PRINTED_GRAM = 10  # above this order N g N' costs more than integrating Q_d itself


@dataclass
class Block:
    """States that F couples. `a` holds the denominator's coefficients if they are in observable form."""

    states: list[int]
    a: list[sp.Expr] | None
    label: str
    # For order 2, the quantities of (11), (18) and (19).
    named: dict[str, sp.Expr] = field(default_factory=dict)


@dataclass(frozen=True)
class Discrete:
    blocks: list[Block]
    # Fundamental response -> (row, column) in phi(T) * seeds, where `seeds` lists the ones of a 0/1 matrix.
    responses: dict[sp.Symbol, tuple[int, int]]
    seeds: list[tuple[int, int]]
    # Gram integral -> its place in the integral of phi * drive * phi'.
    grams: dict[sp.Symbol, tuple[int, int]]
    drive: sp.Matrix
    phi: sp.Matrix  # exp(F T)
    Phi_d: sp.Matrix  # the same, but sampled noise lasts one sample
    Q_d: sp.Matrix


def _reach(F: sp.Matrix) -> list[set[int]]:
    """For each state, the states that it depends on, itself included."""
    reach = [{i} | {j for j in range(F.rows) if F[i, j] != 0} for i in range(F.rows)]
    for k in range(F.rows):
        reach = [found | reach[k] if k in found else found for found in reach]
    return reach


def _blocks(F: sp.Matrix) -> list[Block]:
    pattern = F.applyfunc(lambda entry: int(entry != 0))
    groups = sorted({tuple(sorted(found)) for found in _reach(pattern + pattern.T)})
    blocks = []
    for number, group in enumerate(groups, 1):
        part, k = F.extract(group, group), len(group)
        companion = part[: k - 1, :] == sp.eye(k)[1:, :]
        label = f"_{number}" if len(groups) > 1 else ""
        blocks.append(Block(list(group), list(-part[k - 1, :]) if companion else None, label))
    return blocks


def _elementary(steps: Steps, block: Block) -> list[sp.Expr] | None:
    """The responses of a section of order 1 or 2 through exp, sin and cos."""
    if block.a is None or len(block.a) > 2 or (len(block.a) == 2 and 0 in block.a):
        return None

    def name(stem: str, expr: sp.Expr) -> sp.Expr:
        block.named[stem] = steps.define(stem + block.label, expr)
        return block.named[stem]

    if len(block.a) == 1:
        return [name("d", sp.exp(-block.a[0] * steps.T))]
    a0, a1 = block.a
    if a0 == a1**2 / 4:
        return None
    wn = name("wn", sp.sqrt(a0))
    zeta = name("zeta", a1 / (2 * wn))
    root = sp.sqrt(name("D", a0 - a1**2 / 4))
    chi = name("chi", a1 / (2 * root))
    d = name("d", sp.exp(-zeta * wn * steps.T))
    co, si = name("co", sp.cos(steps.T * root)), name("si", sp.sin(steps.T * root))
    return [d * si / root, d * (co - chi * si)]


def _section_phi(steps: Steps, block: Block, h: list[sp.Symbol], phi: sp.Matrix) -> None:
    """Cayley-Hamilton: the last column is h, and each row is the one above it times F."""
    a, at, last = block.a or [], block.states, len(h) - 1

    def put(i: int, j: int, expr: sp.Expr) -> None:
        phi[at[i], at[j]] = steps.define(indexed("phi", phi.rows, at[i], at[j]), expr)

    for i in range(last, -1, -1):
        put(i, last, h[i])
        for j in range(i, last):
            put(i, j, phi[at[i + 1], at[j + 1]] + a[j + 1] * h[i])
    for i in range(1, last + 1):
        for j in range(i):
            put(i, j, (phi[at[i - 1], at[j - 1]] if j else 0) - a[j] * h[i - 1])


def _transition(steps: Steps, F: sp.Matrix, blocks: list[Block]) -> tuple[sp.Matrix, dict, list]:
    phi, reach = sp.zeros(F.rows), _reach(F)
    responses: dict[sp.Symbol, tuple[int, int]] = {}
    seeds: list[tuple[int, int]] = []
    for block in blocks:
        at, last = block.states, len(block.states) - 1
        entries = tuple(F.extract(at, at) * steps.T)
        steps.topic = "functions"
        if block.a is None:
            seeds += [(state, j) for j, state in enumerate(at)]
            for i, j in ((i, j) for i in range(last + 1) for j in range(last + 1) if at[j] in reach[at[i]]):
                words = f"entry ({at[i] + 1}, {at[j] + 1}) of exp(F T)"
                name = indexed("phi", F.rows, at[i], at[j])
                phi[at[i], at[j]] = steps.fundamental(name, partial(Response, i, j, *entries), words)
                responses[phi[at[i], at[j]]] = at[i], j
            continue
        closed, h = _elementary(steps, block), []
        for i in range(last + 1):
            form = partial(sp.Add, closed[i]) if closed else partial(Response, i, last, *entries)
            words = (
                ""
                if closed
                else f"the sum over the roots p of A{block.label} of p^{i} exp(p T) / A{block.label}'(p)"
            )
            h.append(steps.fundamental(f"h{i}{block.label}", form, words))
            responses[h[i]] = at[i], 0
        seeds.append((at[last], 0))
        steps.topic = "phi"
        _section_phi(steps, block, h, phi)
    return phi, responses, seeds


def _elementary_gram(steps: Steps, block: Block, phi: sp.Matrix, i: int, j: int) -> sp.Expr:
    """(22) for a unit numerator and intensity."""
    a, d = block.a or [], block.named["d"]
    if len(a) == 1:
        return steps.T if a[0] == 0 else (1 - d**2) / (2 * a[0])
    (p11, p12), (_, p22) = phi.extract(block.states, block.states).tolist()
    if i != j:
        return p12**2 / 2
    if i == block.states[0]:
        return (1 - d**2 - a[1] * p11 * p12) / (2 * a[0] * a[1])
    return (1 - d**2 + a[1] * p12 * p22) / (2 * a[1])


def _weights(steps: Steps, model: Continuous, block: Block, noise: int) -> dict[int, dict[int, sp.Expr]]:
    """N for which phi(t) Gamma = N h(t): its last column is Gamma, and each row the one above times F."""
    at, a = block.states, block.a or []
    gamma = [model.Gamma[state, noise] for state in at]
    k = len(at)
    row = [
        steps.shorten(sp.Add(*(gamma[m] * [*a, 1][j + m + 1] for m in range(k - j))), stem="n")
        for j in range(k)
    ]
    rows = {}
    for state in at:
        rows[state] = {at[j]: weight for j, weight in enumerate(row) if weight != 0}
        if state != at[-1]:
            row = [steps.shorten((row[j - 1] if j else 0) - a[j] * row[-1], stem="n") for j in range(k)]
    return rows


def _covariance(
    steps: Steps, model: Continuous, blocks: list[Block], phi: sp.Matrix
) -> tuple[sp.Matrix, dict, sp.Matrix]:
    n, noises = model.Gamma.shape
    block_of = {state: block for block in blocks for state in block.states}
    driven = [{k for k in range(noises) if any(model.Gamma[block_of[i].states, k])} for i in range(n)]
    pairs = [(i, j) for i, j in combinations_with_replacement(range(n), 2) if driven[i] & driven[j]]
    unit = all(block.a is not None and len(block.a) <= MAX_PRINTED_GRAM for block in blocks)
    if unit:
        ends = [block.states[-1] for block in blocks]
        drive = sp.Matrix(n, n, lambda i, j: int(i in ends and j in ends and bool(driven[i] & driven[j])))
    else:
        drive = model.Gamma * sp.diag(*model.intensities) * model.Gamma.T if noises else sp.zeros(n)
        reach = _reach(model.F)
        fed = [{k for k in range(noises) if any(model.Gamma[sorted(reach[i]), k])} for i in range(n)]
        pairs = [(i, j) for i, j in pairs if fed[i] & fed[j]]

    @cache
    def arguments(states: tuple[int, ...]) -> tuple[sp.Expr, ...]:
        return (*(model.F.extract(states, states) * steps.T), *(drive.extract(states, states) * steps.T))

    def closed(i: int, j: int) -> sp.Expr:
        states = tuple(sorted({*block_of[i].states, *block_of[j].states}))
        return Gram(states.index(i), states.index(j), *arguments(states))

    steps.topic = "gram"
    g, grams = sp.zeros(n), {}
    for i, j in pairs:
        form, words = (
            partial(closed, i, j),
            f"entry ({i + 1}, {j + 1}) of the integral of phi Gamma Q Gamma' phi'",
        )
        if unit and block_of[i] is block_of[j] and block_of[i].named:
            form, words = partial(_elementary_gram, steps, block_of[i], phi, i, j), ""
        elif unit:
            first, second = (f"h{block_of[x].states.index(x)}{block_of[x].label}" for x in (i, j))
            words = f"the integral over 0..T of {first} {second}"
        g[i, j] = g[j, i] = steps.fundamental(indexed("g", n, i, j), form, words)
        grams[g[i, j]] = i, j

    steps.topic = "Q_d"
    total = sp.zeros(n) if unit else g
    for k in range(noises if unit else 0):
        N = {
            i: w for b in blocks if k in driven[b.states[0]] for i, w in _weights(steps, model, b, k).items()
        }
        for i in N:
            half = {m: steps.shorten(sp.Add(*(w * g[c, m] for c, w in N[i].items())), 5, "ng") for m in N}
            for j in (j for j in N if j >= i):
                total[i, j] += model.intensities[k] * sp.Add(*(half[m] * w for m, w in N[j].items()))
    Q_d = sp.zeros(n)
    for i, j in combinations_with_replacement(range(n), 2):
        variance = model.sampled.get(i) if i == j else None
        averaged = total[i, j] / steps.T ** ((i in model.sampled) + (j in model.sampled))
        Q_d[i, j] = Q_d[j, i] = steps.define(
            indexed("q", n, i, j), averaged if variance is None else variance
        )
    return Q_d, grams, drive


def discretise(steps: Steps, model: Continuous) -> Discrete:
    blocks = _blocks(model.F)
    phi, responses, seeds = _transition(steps, model.F, blocks)
    Q_d, grams, drive = _covariance(steps, model, blocks, phi)
    Phi_d = phi.copy()
    for state in model.sampled:
        Phi_d[state, state] = 0
    return Discrete(blocks, responses, seeds, grams, drive, phi, Phi_d, Q_d)
