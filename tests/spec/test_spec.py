"""Specs: names, the shape of the realisation, identifiability in words, and bad input."""

import numpy as np
import pytest
import sympy as sp
from families import spec

import symgen
from symgen.spec.files import CATALOGUE, catalogue, from_toml
from symgen.spec.schema import from_table

GOOD = (CATALOGUE / "second_order.toml").read_text()
AWKWARD = [
    "zeta",
    "gamma",
    "lambda",
    "Q",
    "N",
    "S",
    "I",
    "E",
    "T",
    "dt",
    "double",
    "y1",
    "ζ",
    "ω0",
    "d",
    "x1",
    "t",
    "D",
]


def test_any_identifier_names_a_parameter():
    half = len(AWKWARD) // 2
    gain, pole = " + ".join(AWKWARD[:half]), " + ".join(AWKWARD[half:])
    model = symgen.tf(f"({gain}) / (s^2 + s + {pole})")
    assert model.parameters == [*AWKWARD, "Q_", "R_d"]
    found = model.discretize(dict.fromkeys(AWKWARD, 0.5) | {"R_d": 0.1}, 0.2)
    plain = symgen.load("second_order").discretize({"c0": 4.5, "a0": 4.5, "a1": 1, "R_d": 0.1}, 0.2)
    assert found.K_star == pytest.approx(plain.K_star, rel=1e-12)
    assert found.d["T"].K_star == pytest.approx(plain.d["c0"].K_star, rel=1e-10)
    assert found.d["d"].K_star == pytest.approx(plain.d["a0"].K_star, rel=1e-10)
    assert model.derive().T not in model.derive().parameters.values()


def test_implicit_names_give_way():
    model = symgen.tf("w*y/(s + u + v + R_d)", input=True)
    assert (model.spec.outputs, model.spec.inputs[0].name, model.parameters[-1]) == (("y_",), "u_", "R_d_")


@pytest.mark.parametrize(("text", "fixed"), [("K/(s + a)", 1), ("1/(s + a)", None), ("a/(s + a)", None)])
def test_intensity_is_free_unless_a_gain_carries_it(text, fixed):
    assert {p.name: p.fixed for p in symgen.tf(text).spec.parameters}["Q"] == fixed


def test_decimals_are_exact_and_both_powers_work():
    assert symgen.tf("1/(s**2 + 0.1*s + 1e-3^2)").derive().F[1, :].tolist() == [
        [-sp.Rational(1, 10**6), -sp.Rational(1, 10)]
    ]


def test_sympy_expression():
    s, K, L, tau = sp.symbols("s K L tau")
    derivation = symgen.tf(K * sp.exp(-L * s) / (tau * s + 1), input=True).derive()
    assert (derivation.F[0], derivation.B[0], derivation.continuous.channels[0].delay) == (
        -1 / tau,
        K / tau,
        L,
    )


@pytest.mark.parametrize("name", catalogue())
def test_catalogue_is_documented_and_survives_a_round_trip(name):
    found = symgen.load(name).spec
    assert found.description and found.derived and any(p.unit for p in found.parameters)
    assert from_table(found.table(), name) == found


@pytest.mark.parametrize(
    ("equations", "states"),
    [
        ({"y": "1/((s + a)*(s + b))*u + 1/(s + a)*w + v"}, 2),
        ({"y": "(1/(s + a) + 1/(s + b)) / (s + 1) * u + w/(b*s + b^2) + v"}, 3),
        ({"x": "u/(s + a)", "y": "x + w/(s + a)/(s + b) + v"}, 2),
        ({"y": "(u + w)/(s + a) + v", "z": "b*(u + w)/(s + a) + v2"}, 2),
        ({"x": "(u + w)/(s + a)", "y": "x + v", "z": "x/(s + b) + v2"}, 2),
        ({"x": "(u + w - b*s*x - s^2*x)/a", "y": "x + v"}, 2),
        ({"y": "s * (u + w)/(s*(s + a)*(s + b)) + v"}, 2),
    ],
)
def test_shared_factors_have_their_states_once(equations, states):
    outputs = [name for name in equations if name != "x"]
    model = spec(equations, {"w": "1", "v": "1", "v2": "1"}, "a b", "u", outputs)
    assert model.kernel.facts.states == states


def test_sections_stay_block_diagonal():
    F = symgen.tf("1/(s^2 + a*s + b) + 1/(s^2 + c*s + e) + 1/(s + f)").derive().F
    assert [block.rows for block in F.get_diag_blocks()] == [2, 2, 1]


@pytest.mark.parametrize("seed", range(8))
def test_realisation_has_the_transfer_function_that_was_written(seed):
    """Random loops of random blocks, against solving the equations as they stand."""
    rng, s, names = np.random.default_rng(seed), sp.Symbol("s"), ["p", "q", "y", "z"]

    def block():
        a, b, c = (sp.Rational(int(k), 7) for k in rng.integers(1, 5, 3))
        return [a / (s + b), (s + a) / (s + b) / 3, a / (s**2 + b * s + c), a / s, a / 5][rng.integers(5)]

    rows = {name: {source: block() for source in [*rng.choice(names, 2), "u"]} for name in names}
    equations = {
        name: " + ".join(f"({g})*{source}" for source, g in row.items()) for name, row in rows.items()
    }
    derivation = spec(
        equations | {"y1": "y + v1", "y2": "z + v2"}, {"v1": "1", "v2": "1"}, "", "u", ["y1", "y2"]
    ).derive()
    at = 0.3 + 1.1j
    gains = np.array(
        [[complex(sp.S(row.get(k, 0)).subs(s, at)) for k in [*names, "u"]] for row in rows.values()]
    )
    F, B, H, D = (np.array(getattr(derivation, name), float) for name in "FBHD")
    found = H @ np.linalg.solve(at * np.eye(len(F)) - F, B) + D
    assert found[:, 0] == pytest.approx(np.linalg.solve(np.eye(4) - gains[:, :4], gains[:, 4])[2:], rel=1e-11)


def test_the_stated_limits_are_allowed():
    assert symgen.tf(poles=40).kernel.facts.states == 40
    assert len(symgen.modal(19, 8).parameters) == 198


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (
            lambda: symgen.load("second_order"),
            {"fixed": {"Q": None}},
            "only c0^2*Q can be determined; fix one of them",
        ),
        (lambda: symgen.tf("a*b/(s+c)"), {}, "a and b cannot be separated: only a*b can be determined"),
        (lambda: symgen.tf("(a + b)/(s + c)"), {}, "a and b cannot be separated; fix one"),
        (lambda: symgen.tf("K*exp(-L*s)/(s + c)"), {}, "L has no effect"),
        (lambda: symgen.tf("K/(s + a/b)"), {}, "only a/b can be determined"),
    ],
)
def test_identifiability_in_words(model, options, words):
    with pytest.raises(symgen.IdentifiabilityError) as caught:
        model().fit(np.random.default_rng(0).normal(size=100), dt=1, **options)
    assert words in str(caught.value)
    assert options or words in str(model().derive())


def test_one_known_element_settles_the_rlc_section():
    assert "only R*C and L*C can be determined" in symgen.load("rlc").derive().identifiability[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("s^999999", "exponent is too large"),
        ("9^9^9", "exponent is too large"),
        ("((9^99)^99)^99/(s + 1)", "exponent is too large"),
        ("2^(a - a + 399*399)/(s + 1)", "exponent is too large"),
        ("1/(s + 1)^41", "limit on states"),
        ("(" * 500 + "s" + ")" * 500, "nested"),
        ("-" * 5000 + "s", "nested"),
        ("a+" * 20_000, "characters"),
        ("1e999/(s + 1)", "outside"),
        ("exp(exp(exp(9)))/(s + 1)", "outside"),
        ("1/(s - s)", "divides by zero"),
        ("sqrt(-1)/(s + 1)", "not a real number"),
        ("2s + 1", "write * to multiply"),
        ("K(s + 1)", "unknown function"),
        ("1/(s + 1", "closing bracket"),
        ("", "ends too soon"),
        ("__import__('os').system('true')", "unknown function"),
        ("a.real/(s + 1)", "unexpected '.'"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_formula(text, words):
    with pytest.raises(symgen.SpecError) as caught:
        symgen.tf(text)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("* w + v", "* w * v", "not linear: w is multiplied by v"),
        ("* w + v", "* sin(w) + v", "not linear"),
        ("* w + v", "/ w + v", "not linear"),
        ("* w + v", "* w + v + 1", "must multiply a signal"),
        ("* w + v", "* v + w", "cannot pass through dynamics"),
        ("a1*s", "a2*s", "unknown name 'a2' in equation y"),
        ("c0 = { min", "c0 = { mni", "did you mean 'min'"),
        ("[parameters]", "[parameter]", "did you mean 'parameters'"),
        ("c0 = { min = 0", "c0 = { max = -1, min = 0", "not below max"),
        ("c0 = { min = 0", 'c0 = { min = "low"', "must be a number"),
        ('outputs = ["y"]', 'outputs = ["z"]', "has no equation"),
        ("wn = ", "a0 = ", "both a parameter and a derived quantity"),
        ("[noise]", "[noise", "line 7"),
        ("description", "format = 2\ndescription", "upgrade"),
    ],
)
def test_bad_spec(old, new, words):
    with pytest.raises(symgen.SpecError) as caught:
        symgen.Model(from_toml(GOOD.replace(old, new, 1), "bad"))
    assert words in str(caught.value)


def test_spec_as_windows_saves_it(tmp_path):
    (tmp_path / "second_order.toml").write_bytes(GOOD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert symgen.load(tmp_path / "second_order.toml").spec == symgen.load("second_order").spec


def test_unknown_catalogue_name():
    with pytest.raises(symgen.SpecError, match="did you mean 'second_order'"):
        symgen.load("second_ordre")


@pytest.mark.parametrize(("sensor", "power"), [("displacement", 0), ("velocity", 1), ("acceleration", 2)])
def test_a_modal_sensor_differentiates(sensor, power):
    theta, s = {"wn1": 3, "zeta1": 0.1, "shape1_1": 2, "R1": 1}, 0.7j
    model = symgen.modal(1, input=True, sensor=sensor).discretize(theta, 0.1)
    response = model.H @ np.linalg.solve(s * np.eye(2) - model.F, model.B) + model.D
    assert response[0, 0] == pytest.approx(18 / (s * s + 0.6 * s + 9) * (s / 3) ** power)
