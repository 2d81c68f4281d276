"""Build specs without a file: from one formula, from two orders, or as a sum of modes."""

from numbers import Integral
from typing import Any

from symgen.errors import SpecError, suggest
from symgen.spec.expression import Node, parse
from symgen.spec.schema import MAX_STATES, Spec, from_table

SENSORS = {"displacement": "wn{}^2", "velocity": "wn{}*s", "acceleration": "s^2"}  # a mode's numerator


def whole(value: Any, what: str, least: int, most: int) -> int:
    """A user's count, or a SpecError."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise SpecError(f"{what} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def _polynomial(prefix: str, terms: int, monic: bool = False) -> str:
    powers = ["", "s", *(f"s^{k}" for k in range(2, terms + 1))]
    parts = [f"{prefix}{k}*{powers[k]}".rstrip("*") for k in range(terms)] + [powers[terms] or "1"] * monic
    return f"({' + '.join(reversed(parts))})" if len(parts) > 1 else parts[0]


def _delays(node: Node) -> set[str]:
    """The names that stand alone with s inside exp(), as L does in exp(-L*s)."""
    names = set(node.names())
    if node.kind == "call" and node.name == "exp" and "s" in names and len(names) == 2:
        return names - {"s"}
    return set().union(*map(_delays, node.parts))


def from_formula(text: str, measured: bool, hold: str, disturbance: int | str | None = None) -> Spec:
    """One transfer function, driven by a measured input or by white noise, with sample noise.

    With a measured input, `disturbance` is None (output error), "input" (white noise enters with the
    input) or the order of a separate noise filter.
    """
    tree = parse(text)
    used = [name for name in dict.fromkeys(tree.names()) if name not in ("s", "pi")]
    delays = _delays(tree)
    parameters: dict[str, Any] = {name: {"min": 0} if name in delays else {} for name in used}

    def implicit(name: str, *tails: str) -> str:
        while any(other == name + tail for other in used for tail in ("", *tails)):
            name += "_"
        return name

    y, u, v, w = implicit("y", "_offset"), implicit("u"), implicit("v"), implicit("w")
    factor = f"({text})" if tree.kind == "sum" else text.strip()
    noise: dict[str, Any] = {}
    if disturbance and not measured:
        raise SpecError("a disturbance model needs a measured input: pass input=True")
    if not measured or disturbance == "input":
        equation = f"{factor} * " + (f"({u} + {w})" if measured else w)
        noise[w] = {"intensity": implicit("Q")}
        parameters[implicit("Q")] = {"min": 0}
    elif disturbance:
        order = whole(disturbance, 'disturbance, unless it is "input",', 1, MAX_STATES)
        top, bottom = (implicit(letter, *map(str, range(order))) for letter in "ef")
        equation = f"{factor} * {u} + {_polynomial(top, order)} / {_polynomial(bottom, order, True)} * {w}"
        noise[w] = {"intensity": "1"}
        parameters |= {f"{letter}{k}": {"min": 0} for letter in (top, bottom) for k in range(order)}
    else:
        equation = f"{factor} * {u}"
    noise[v] = {"variance": implicit("R_d")}
    parameters[implicit("R_d")] = {"min": 0}
    table = {
        "description": f"{text.strip()}, driven by {'a measured input' if measured else 'white noise'}",
        "outputs": [y],
        "inputs": {u: {"hold": hold}} if measured else {},
        "equations": {y: f"{equation} + {v}"},
        "noise": noise,
        "parameters": parameters,
    }
    return from_table(table, "tf")


def from_orders(
    poles: int, zeros: int, measured: bool, delay: bool, hold: str, disturbance: int | str | None = None
) -> Spec:
    """The general transfer function (12), with parameters c0..cm, a0..a(n-1), then L, Q and R_d."""
    poles = whole(poles, "poles", 0 if measured else 1, MAX_STATES)
    zeros = whole(zeros, f"zeros, with {poles} poles,", 0, poles if measured else poles - 1)
    if delay and not measured:
        raise SpecError("a delay cannot be seen in the output alone: it needs a measured input")
    text = f"{_polynomial('c', zeros + 1)} / {_polynomial('a', poles, True)}" + " * exp(-L*s)" * delay
    table = from_formula(text, measured, hold, disturbance).table()
    coefficients = [f"c{k}" for k in range(zeros + 1)] + [f"a{k}" for k in range(poles)]
    others = {name: entry for name, entry in table["parameters"].items() if name not in coefficients}
    # The output alone shows only the stable, minimum-phase model, whose coefficients are not negative.
    table["parameters"] = {name: {} if measured else {"min": 0} for name in coefficients} | others
    if not measured:
        table["parameters"]["Q"]["fixed"] = 1
    if poles:
        table["derived"] = {"gain": "c0 / a0"} if measured else {}
    if poles in (1, 2):
        table["derived"] |= {"tau": "1 / a0"} if poles == 1 else {"wn": "sqrt(a0)", "zeta": "a1 / (2*wn)"}
    return from_table(table, f"tf_{poles}_{zeros}")


def from_modes(modes: int, channels: int, measured: bool, hold: str, sensor: str) -> Spec:
    """A sum of second-order modes seen on several channels.

    Mode k has unit variance, or unit static gain from a measured input; shapek_j is its weight in channel j.
    A sensor of velocity or acceleration sees its derivative, over the same power of wn.
    """
    if sensor not in (kinds := list(SENSORS)):
        raise SpecError(f"unknown sensor {sensor!r}; {suggest(sensor, kinds)}")
    modes = whole(modes, "modes", 1, MAX_STATES // 2)
    channels = whole(channels, "channels", 1, 100)
    outputs = [f"y{j + 1}" for j in range(channels)]
    equations: dict[str, str] = {}
    noise: dict[str, Any] = {}
    parameters: dict[str, Any] = {}
    for k in range(1, modes + 1):
        top = SENSORS[sensor].format(k)
        equations[f"q{k}"] = f"{top} / (s^2 + 2*zeta{k}*wn{k}*s + wn{k}^2) * {'u' if measured else f'w{k}'}"
        if not measured:
            noise[f"w{k}"] = {"intensity": f"4*zeta{k}/wn{k}"}
        parameters |= {f"wn{k}": {"min": 0, "unit": "rad/s"}, f"zeta{k}": {"min": 0}}
        parameters |= {f"shape{k}_{j + 1}": {} for j in range(channels)}
    for j, output in enumerate(outputs, 1):
        equations[output] = " + ".join(f"shape{k}_{j}*q{k}" for k in range(1, modes + 1)) + f" + v{j}"
        noise[f"v{j}"] = {"variance": f"R{j}"}
        parameters[f"R{j}"] = {"min": 0}
    drive = "a measured input" if measured else "white noise"
    table = {
        "description": f"{modes} modes on {channels} channels, driven by {drive}",
        "outputs": outputs,
        "inputs": {"u": {"hold": hold}} if measured else {},
        "equations": equations,
        "noise": noise,
        "parameters": parameters,
        "derived": {f"f{k}": {"formula": f"wn{k} / (2*pi)", "unit": "Hz"} for k in range(1, modes + 1)},
    }
    return from_table(table, f"modal_{modes}_{channels}")
