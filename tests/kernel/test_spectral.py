"""The frequency kernel's values and derivatives, against mpmath and NumPy."""

import mpmath as mp
import numpy as np
import pytest

import symgen
from symgen.spec.schema import from_table

FUNCTIONS = [
    "sqrt",
    "exp",
    "log",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
]
NAMES = ["a", "b", "c"]


def model(equations, parameters, outputs, inputs=("u",), noise=None):
    table = {"outputs": outputs, "equations": equations, "noise": noise or {}}
    table |= {"inputs": {u: {} for u in inputs}, "parameters": {name: {} for name in parameters}}
    return symgen.Model(from_table(table, "test"))


def of_formulas(formulas):
    """One output for each, so that they share a compilation."""
    equations = {f"y{k}": f"({text}) * u" for k, text in enumerate(formulas)}
    return model(equations, NAMES, list(equations)).kernel.spectral


def exact(text, theta, f, digits=60):
    """The value, then the derivatives."""
    code = compile(text.replace("^", "**"), "formula", "eval")
    with mp.workdps(digits):
        known = {name: getattr(mp, name) for name in [*FUNCTIONS, "coth"]} | {"s": 2j * mp.pi * mp.mpf(f)}
        at, h = [mp.mpf(x) for x in theta], mp.mpf(10) ** (-digits // 3)

        def value(k=0, step=0):
            return eval(
                code, known | {name: x + step * (i == k) for i, (name, x) in enumerate(zip(NAMES, at))}
            )

        return np.array([value(), *((value(k, h) - value(k, -h)) / (2 * h) for k in range(len(at)))], complex)


def random_formula(rng, depth):
    if not depth:
        return str(rng.choice(["(a*s)", "(s + b)", "(c + a*s)", "(b + c/s)", "(s^c)", "(a + sqrt(b*s))"]))
    x, y = (random_formula(rng, rng.integers(max(depth - 2, 0), depth)) for _ in range(2))
    power = rng.choice(["2", "3", "-2", "0.5", "-1.5", "0.3", "b", "(1 - a)"])
    call = f"{rng.choice(FUNCTIONS)}(0.1 + {x}/3)"
    return str(
        rng.choice(
            [f"({x} + {y})", f"(c*{x} - {y})", f"({x}*{y})", f"({x}/(1 + {y}))", f"({x}^{power})", call, call]
        )
    )


@pytest.mark.parametrize("seed", range(2))
def test_random_formulas(seed):
    rng = np.random.default_rng(seed)
    formulas = ["1 + " + random_formula(rng, 3) for _ in range(20)]
    theta, f = rng.uniform(0.4, 1.3, 3), rng.uniform(0.03, 0.5, 5) * [1, 1, -1, 1, 1]
    for text, found in zip(
        formulas, of_formulas(formulas).response(theta, f, range(3))[:, :, 0].swapaxes(0, 1)
    ):
        wanted = np.transpose([exact(text, theta, x) for x in f])
        assert (abs(found - wanted) <= 1e-11 * abs(wanted).max(axis=0)).all(), text


def test_each_function_to_the_last_digits_in_every_quadrant():
    formulas = [f"{name}(a + b*s)" for name in [*FUNCTIONS, "coth", "1/cosh", "1/sinh", "1/"]]
    formulas += ["(b*s)^c", "sqrt(b*s)", "log(b*s)", "exp(-b*s)", "(a + b*s)^c", "log(1 + b*s)"]
    kernel, rng = of_formulas(formulas), np.random.default_rng(0)
    for k in range(24):
        size = [1e-9, 1e-3, 0.3, 1, 3, 20][k // 4]
        theta = [size * rng.uniform(0.2, 1) * (-1) ** k, (-1.0) ** (k // 2), 0.7]
        f = size * rng.uniform(0, 1, 3) / (2 * np.pi)
        omega = 2 * np.pi * f  # as the kernel rounds it
        with mp.workdps(60):
            cycles = [mp.mpf(x) / (2 * mp.pi) for x in omega]
            for text, found in zip(formulas, kernel.response(theta, f)[0, :, 0]):
                wanted = [exact(text, theta, x)[0] for x in cycles]
                assert found == pytest.approx(wanted, rel=1e-14, abs=0), (text, theta)


def test_limits_at_zero_and_at_large_arguments():
    limits = {
        "1/(1/a + b*s^c)": [2, 1, 0, 0],
        "a*tanh(sqrt(b*s))/sqrt(b*s)": [2, 1, 0, 0],
        "1/(1/a + 1/(b*s))": [0, 0, 0, 0],
        "(1 - exp(-b*s))/s": [3, 0, 1, 0],
    }
    large = ["tanh(sqrt(b*s))", "1/cosh(sqrt(b*s))", "cosh(sqrt(b*s))/sinh(sqrt(b*s))", "exp(-sqrt(b*s))"]
    found = of_formulas([*limits, *large, "1/(s + a)^8"]).response(
        [2, 3, 0.6], [0, 1e8, 1e30, 1e300], range(3)
    )[:, :, 0]
    assert pytest.approx(np.array(list(limits.values())), abs=1e-14) == found[:, :4, 0].T
    assert pytest.approx(np.array([[1, 0, 1, 0]] * 3), abs=1e-15) == found[0, 4:8, 1:].T
    assert found[1:, 4:8, 1:3] == pytest.approx(0, abs=1e-12)
    assert found[0, 8, 2] == pytest.approx((2e30 * np.pi) ** -8, rel=1e-14, abs=0)


def test_loops_delays_named_formulas_and_noises():
    equations = {
        "lag": "exp(-L*s)",
        "x": "lag/(s + a) * (u1 - K*z + w)",
        "z": "sqrt(s)*x + u2 - 0.3*lag*z + w2",
        "y1": "x + K*v + white",
        "y2": "z + v",
    }
    noise = {
        "w": {"intensity": "Q^2"},
        "w2": {"intensity": "a"},
        "white": {"intensity": "Q"},
        "v": {"variance": "R"},
    }
    kernel = model(equations, ["L", "a", "K", "Q", "R"], ["y1", "y2"], ["u1", "u2"], noise).kernel
    theta, f, dt, free = (
        np.array([0.3, 1.2, 0.7, 0.9, 0.2, 0, 0]),
        np.linspace(-1, 1.3, 11),
        0.1,
        [3, 0, 5, 2, 4, 1],
    )

    def oracle(L, a, K, Q, R, *_):
        s = 2j * np.pi * f
        lag, one = np.exp(-L * s), np.ones_like(s)
        loop = np.array([[one, K * lag / (s + a)], [-np.sqrt(s), 1 + 0.3 * lag]]).transpose(2, 0, 1)
        G = np.linalg.inv(loop) * np.array([lag / (s + a), one]).T[:, None]
        density = G * [Q * Q, a] @ G.conj().mT
        return (
            G.transpose(1, 2, 0),
            density.transpose(1, 2, 0),
            R * np.outer([K, 1], [K, 1]) + np.diag([Q / dt, 0]),
        )

    spectral = kernel.spectral
    found = (
        spectral.response(theta, f, free),
        spectral.density(theta, f, free),
        spectral.floor(theta, dt, free),
    )
    for part, values in enumerate(found):
        assert values[0] == pytest.approx(oracle(*theta)[part], rel=1e-13)
        for slope, step in zip(values[1:], 1e-6 * np.eye(7)[free]):
            wanted = (oracle(*theta + step)[part] - oracle(*theta - step)[part]) / 2e-6
            assert slope == pytest.approx(wanted, abs=1e-7)
    assert (kernel.facts.delay_parameters, kernel.facts.noises) == ([0], 2)
    assert spectral.response(theta, []).shape == (1, 2, 2, 0)


def test_a_state_space_model_agrees_with_its_own_matrices():
    kernel = symgen.load("cantilever").kernel
    theta, f = np.array([3, 20, 0.5, 0.1]), np.array([0, 1, 3, 40])
    m = kernel.spectral.continuous(theta, 0.1)
    G = m.H @ np.linalg.inv(2j * np.pi * f[:, None, None] * np.eye(2) - m.F) @ m.Gamma
    density = kernel.spectral.density(theta, f)[0, 0, 0]
    assert density == pytest.approx(abs(G[:, 0, 0]) ** 2 * m.Q[0], rel=1e-13)
    assert kernel.spectral.derived(theta)[0] == pytest.approx([np.sqrt(2 * density[2].real), 0.15, 4])
    assert kernel.spectral.derived(theta)[1:, 1] == pytest.approx([1 / 20, -3 / 400, 0, 0])
    assert kernel.spectral.continuous(theta, 0.1, True).R[:, 0].tolist() == [0.1, 0, 0, 0, 1]


def test_the_loudspeaker_describes_a_real_woofer(shared):
    f, size, angle = np.loadtxt(shared / "data/frequency/woofer_impedance.zma", comments="*").T
    theta = [5.9171, 2.7838e-5, 7.2876e-4, 0.071743, 31.392, 45.211, 2.7674, 0.082478, 1]  # from SciPy
    Z = symgen.load("loudspeaker").kernel.spectral.response(theta, f)[0, 0, 0]
    assert np.sqrt(np.mean(abs(Z / size / np.exp(1j * np.radians(angle)) - 1) ** 2)) < 0.019
