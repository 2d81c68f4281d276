"""The model family of a ladder of equal sections."""

from symgen.model import Model
from symgen.spec.files import read_spec
from symgen.spec.inline import whole
from symgen.spec.schema import MAX_STATES, Spec, from_table


def ladder_spec(sections: int, measured: bool, hold: str = "auto") -> Spec:
    """Kirchhoff's laws give v(k-1) - 2 v(k) + v(k+1) = Z Y v(k), and Z Y is (s^2 + a1 s) / a0."""
    table = read_spec("cable_section_input" if measured else "cable_section").table()
    nodes = ["u" if measured else "w", *(f"v{k + 1}" for k in range(sections))]
    table["equations"] = {
        node: f"a0 / (s^2 + a1*s + 2*a0) * ({before} + {after})"
        for before, node, after in zip(nodes, nodes[1:], nodes[2:])
    } | {nodes[-1]: f"a0 / (s^2 + a1*s + a0) * {nodes[-2]}", "y": f"{nodes[-1]} + v"}
    drive = "from a measured input" if measured else "driven by white noise"
    table["description"] = f"Open-ended ladder of {sections} equal cable sections, {drive}"
    if measured:
        table["inputs"]["u"]["hold"] = hold
    return from_table(table, f"cable_ladder_{sections}")


def ladder(sections: int, *, input: bool = True, hold: str = "auto") -> Model:
    """An open-ended chain of equal sections, each with the a0 and a1 of `cable_section`."""
    return Model(ladder_spec(whole(sections, "sections", 1, MAX_STATES // 2), input, hold))
