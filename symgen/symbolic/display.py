"""Write a derivation for a reader, as text, Markdown or LaTeX."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp
from sympy.printing.latex import LatexPrinter, translate
from sympy.printing.str import StrPrinter

from symgen.errors import SpecError, suggest
from symgen.spec.schema import Spec
from symgen.symbolic.continuous import Continuous
from symgen.symbolic.discrete import Discrete
from symgen.symbolic.response import Responses
from symgen.symbolic.star import Star
from symgen.symbolic.steps import Steps, differential, total_differential

WIDEST_MATRIX = 10  # a wider one is listed entry by entry


class Line(NamedTuple):
    """`kind` is title, heading, words, code, or equation: `sides` are equal, and `words` may define them."""

    kind: str
    words: str = ""
    sides: tuple[sp.Expr, ...] = ()


def _equal(*sides: sp.Expr | str, words: str = "") -> Line:
    return Line(
        "equation", words, tuple(dict.fromkeys(sp.Symbol(x) if isinstance(x, str) else x for x in sides))
    )


def _matrix(name: str, matrix: sp.Matrix) -> Iterator[Line]:
    if matrix.cols > WIDEST_MATRIX:
        yield from (_equal(f"{name}[{i + 1},{j + 1}]", x) for (i, j), x in sorted(matrix.todok().items()))
    elif matrix.cols:
        yield _equal(name, sp.ImmutableMatrix(matrix))


def _spelled_out(steps: Steps, discrete: Discrete, step: sp.Symbol, topics: tuple[str, ...]) -> sp.Expr:
    """For a lone section of order 1 or 2, a step once more in the closed form of (18) or (25)."""
    block, expr = discrete.blocks[0], steps.formula(step)
    if len(discrete.blocks) > 1 or not block.named:
        return expr
    while inner := [
        x for x in expr.free_symbols if steps.topic_of.get(x) in topics and x not in block.named.values()
    ]:
        expr = expr.xreplace({x: steps.formula(x) for x in inner})
    if block.a and "chi" in block.named:
        expr = expr.subs(block.a[1], 2 * block.named["chi"] * sp.sqrt(block.named["D"]))
    return sp.factor(expr)


def _listing(steps: Steps, topic: str, again: dict[sp.Symbol, sp.Expr] | None = None) -> Iterator[Line]:
    """The steps of one topic. `again` has a second form of some."""
    for symbol in (x for x, of in steps.topic_of.items() if of == topic):
        if symbol in steps.descriptions:
            yield _equal(symbol, words=steps.descriptions[symbol])
        else:
            yield _equal(symbol, steps.formula(symbol), (again or {}).get(symbol, symbol))


def _denominators(discrete: Discrete) -> Iterator[Line]:
    for block in discrete.blocks:
        if block.a is not None:
            terms = (a * sp.Symbol("s") ** k for k, a in enumerate([*block.a, 1]))
            yield _equal(f"A{block.label}", sp.Add(*terms))


def opening(spec: Spec, ridges: list[str]) -> Iterator[Line]:
    """The model as it was written, and what data can tell of it."""
    yield Line("title", spec.name)
    if spec.description:
        yield Line("words", spec.description)
    written = [f"{equation.name} = {equation.text}" for equation in spec.equations]
    written += [f"{noise.name}: {noise.kind} {noise.level}" for noise in spec.noises]
    written += [f"{entry.name} = {entry.text}" for entry in spec.derived]
    yield Line("code", "\n".join(" ".join(line.split()) for line in written))
    yield Line("heading", "Identifiability")
    for sentence in ridges or ["The model's structure separates all its free parameters"]:
        yield Line("words", sentence + ".")
    if fixed := [f"{p.name} = {p.fixed:g}" for p in spec.parameters if p.fixed is not None]:
        yield Line("words", f"Fixed: {', '.join(fixed)}.")


def state_space(steps: Steps, model: Continuous) -> Iterator[Line]:
    yield Line("heading", "Continuous model (15), (16)")
    inputs = (" + B u", " + D u") if model.channels else ("", "")
    yield Line("words", f"dx/dt = F x{inputs[0]} + Gamma w and y = H x{inputs[1]} + v, where var v = R.")
    yield from _listing(steps, "continuous")
    for name in ("F", "B", "Gamma", "H", "D"):
        yield from _matrix(name, getattr(model, name))
    yield from _matrix("intensity", sp.Matrix([model.intensities]))
    yield from _matrix("R", sp.Matrix([model.R]))
    for k, channel in enumerate(model.channels, 1):
        yield _equal(f"delay{k}", channel.delay, words=f"on input {channel.name}, column {k} of B and D")


def summary(discrete: Discrete, indices: list[int]) -> Iterator[Line]:
    """The discrete model as whole matrices, for when its entries are too many to read."""
    yield Line("heading", "Discrete model (17) to (25)")
    yield Line("words", "Over an interval T, x gains noise of covariance Q_d and is multiplied by Phi_d.")
    yield _equal("Phi_d", words="exp(F T)")
    yield _equal("Q_d", words="the integral over 0..T of exp(F t) Gamma diag(intensity) Gamma' exp(F t)'")
    yield _equal("L_d", words="the lower triangular factor of Q_d")
    if denominators := list(_denominators(discrete)):
        yield Line("words", "For a section in observable form, entry k of the last column of Phi_d, from 0, is the sum "
                   "over the roots p of its denominator A of p^k exp(p T) / A'(p).")  # fmt: skip
        yield from denominators
    if discrete.Phi_d != discrete.phi:
        yield Line(
            "words",
            "A state that carries one sample's noise has 0 in Phi_d, and that noise's variance in Q_d.",
        )
    counts = ", ".join(map(str, indices))
    yield Line(
        "words", f"The standard observable form lists the next predictions of each output ({counts} of them)."
    )
    yield _equal("M", words="the rows H Phi_d^k of each output, for k below that number")
    yield _equal("Phi_star", words="the companion matrix for which Phi_star M = M Phi_d")
    yield _equal("L_star", words="M L_d")
    yield Line("words", "For every entry and its derivative, run symgen derive with --full.")


def entries(steps: Steps, model: Continuous, discrete: Discrete, star: Star) -> Iterator[Line]:
    """Every step of the discrete model, and then every step's derivative."""
    yield Line("heading", "Fundamental functions (11), (19)")
    yield from _denominators(discrete)
    yield Line("words", "hk is derivative k of the impulse response of 1/A, at the sampling interval. The kernel "
               "sums its series, so repeated poles and short intervals lose no digits.")  # fmt: skip
    yield from _listing(steps, "functions")
    yield Line("heading", "Transition matrix (17), (18)")
    for symbol in (x for x in discrete.phi if steps.topic_of.get(x) == "phi"):
        yield _equal(
            symbol, steps.formula(symbol), _spelled_out(steps, discrete, symbol, ("phi", "functions"))
        )
    yield from _matrix("Phi_d", discrete.Phi_d)
    yield Line("heading", "Process noise (21), (22)")
    yield from _listing(steps, "gram")
    yield from _listing(steps, "Q_d")
    yield from _matrix("Q_d", discrete.Q_d)
    yield Line("heading", "Its triangular factor (23)")
    yield from _listing(steps, "L_d")
    yield from _matrix("L_d", star.L_d)
    yield Line("heading", "Standard observable form (25)")
    yield Line(
        "words",
        "x_star = M x lists the next predictions of each output. Phi_star M = M Phi_d and L_star = M L_d.",
    )
    closed = {x: _spelled_out(steps, discrete, x, ("star",)) for x in star.Phi_star.free_symbols}
    yield from _listing(steps, "star", closed)
    for name in ("M", "Phi_star", "L_star", "H_star"):
        yield from _matrix(name, getattr(star, name))

    yield Line("heading", "Derivatives")
    yield Line("words", "d(x) is the derivative of x by any one parameter: start from 1 for that parameter and 0 for "
               "the others. The derivative of a sum over poles is the like sum for the squared "
               "denominator.")  # fmt: skip
    for symbol in steps.topic_of:
        if symbol not in steps.descriptions:
            yield _equal(differential(symbol), steps.change(symbol))
    for k, variance in enumerate(model.R, 1):
        yield _equal(f"d(R{k})", total_differential(variance, steps.varies))


def responses(model: Responses) -> Iterator[Line]:
    """Each path as a formula in s, and then its derivatives."""
    spec, steps, matrix = model.spec, model.steps, model.to_inputs.row_join(model.to_noises)
    sources, parameters = (
        [x.name for group in (spec.inputs, spec.noises) for x in group],
        list(steps.parameters.values()),
    )
    paths = {
        sp.Symbol(f"G_{spec.outputs[i]}_{sources[j]}"): x for (i, j), x in sorted(matrix.todok().items())
    }
    yield Line("heading", "Frequency response")
    yield Line("words", "G_y_u is the response of y to u, at s = j omega. A noise of level Q adds Q |G|^2 to the "
               "two-sided spectrum; for a variance, Q is that times the interval.")  # fmt: skip
    shown = steps.needed(paths.values())
    yield from (_equal(symbol, steps.formula(symbol)) for symbol in shown)
    yield from (_equal(*path) for path in paths.items())
    yield Line("heading", "Its derivatives")
    slopes = {
        sp.Derivative(G, parameters[k]): x for G, path in paths.items() for k, x in model.slopes(path).items()
    }
    yield from (_equal(x, steps.formula(x)) for x in steps.needed(slopes.values(), set(shown).__contains__))
    yield from (_equal(*slope) for slope in slopes.items())
    yield Line("words", "Any other derivative is 0.")


class _Text(StrPrinter):
    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        return f"d{derivative.expr}/d{derivative.variables[0]}"

    def _print_MatrixBase(self, matrix: sp.Matrix) -> str:
        return "[" + "; ".join(", ".join(map(self._print, row)) for row in matrix.tolist()) + "]"


def _tex_escaped(text: str) -> str:
    names = {
        "\\": "textbackslash",
        "^": "textasciicircum",
        "~": "textasciitilde",
        "<": "textless",
        ">": "textgreater",
    }
    return re.sub(
        r"[\\^~<>#$%&_{}]", lambda m: f"\\{names[m[0]]}{{}}" if m[0] in names else "\\" + m[0], text
    )


class _Tex(LatexPrinter):
    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        if symbol.name.startswith("d("):
            return rf"\partial{{{self._print_Symbol(sp.Symbol(symbol.name[2:-1]))}}}"
        stem, tail = re.fullmatch(r"(.[^\d_\[]*)_?(.*)", symbol.name.rstrip("_") or "_").groups()  # type: ignore[union-attr]
        primes = "'" * (len(symbol.name) - len(symbol.name.rstrip("_")))
        greek = translate(stem)
        head = (
            greek
            if greek == "\\" + stem or (len(stem) == 1 and stem != "_")
            else rf"\mathrm{{{_tex_escaped(stem)}}}"
        )
        tail = r"\star" if tail == "star" else tail.replace("_", ",")
        return f"{{{head}{primes}}}_{{{tail}}}" if tail else f"{{{head}{primes}}}"


def _text(line: Line) -> str:
    if line.kind == "equation":
        sides = [_Text().doprint(side).replace("**", "^") for side in line.sides]
        return (
            "  "
            + " = ".join(sides)
            + (f"{', ' if len(sides) > 1 else ' = '}{line.words}" if line.words else "")
        )
    if line.kind == "code":
        return "\n" + "\n".join("  " + row for row in line.words.splitlines())
    rule = {"title": "=", "heading": "-"}.get(line.kind)
    return f"\n{line.words}\n{rule * len(line.words)}" if rule else line.words


def _mathematics(line: Line) -> str:
    return " = ".join(_Tex().doprint(side) for side in line.sides)


def _markdown(line: Line) -> str:
    words = re.sub(r"([\\`*_\[\]<>$#|&~!])", r"\\\1", " ".join(line.words.split()))
    if line.kind == "equation":
        return f"${_mathematics(line)}$: {words}\n" if words else f"$$ {_mathematics(line)} $$\n"
    if line.kind == "code":
        return f"```\n{line.words}\n```\n"
    return {"title": "# ", "heading": "## "}.get(line.kind, "") + words + "\n"


def _latex(line: Line) -> str:
    words = _tex_escaped(" ".join(line.words.split()))
    if line.kind == "equation":
        return rf"\[ {_mathematics(line)}" + (rf" \quad\text{{{words}}}" if words else "") + r" \]"
    if line.kind == "code":
        rows = " \\\\\n".join(rf"\texttt{{{_tex_escaped(row)}}}" for row in line.words.splitlines())
        return f"\\begin{{flushleft}}\n{rows}\n\\end{{flushleft}}"
    command = {"title": "section", "heading": "subsection"}.get(line.kind)
    return rf"\{command}*{{{words}}}" if command else words + "\n"


def document(content: Iterator[Line], style: str) -> str:
    writers = {"text": _text, "markdown": _markdown, "latex": _latex}
    if style not in writers:
        raise SpecError(f"unknown format {style!r}; {suggest(style, writers)}")
    body = "\n".join(map(writers[style], content)).strip() + "\n"
    if style != "latex":
        return body
    return (
        f"\\documentclass{{article}}\n\\usepackage{{amsmath}}\n\\begin{{document}}\n{body}\\end{{document}}\n"
    )
