"""The derivation as a reader sees it, and as the source of the C."""

import difflib
import os
import pickle
import shutil
import subprocess

import numpy as np
import pytest
import sympy as sp
from families import FAMILIES, spec
from places import ROOT

import symgen
from symgen.codegen.printer import comment
from symgen.codegen.runtime import RUNTIME, self_contained
from symgen.codegen.source import kernel_source
from symgen.export.kernel_files import kernel_files
from symgen.kernel import build, compiler
from symgen.kernel.kernel import Kernel
from symgen.spec.files import catalogue
from symgen.spec.schema import from_table

THETA = {"c0": 2, "a0": 3, "a1": 0.5, "R_d": 0.1}


def test_second_order_reads_like_the_method():
    text = str(symgen.load("second_order").derive())
    for line in (
        "zeta = a1/(2*wn)",
        "d = exp(-T*wn*zeta)",
        "= d*(chi*si + co)",
        "g11 = (-a1*phi11*phi12 - d^2 + 1)/(2*a0*a1)",
        "q11 = Q*c0^2*g11",
        "l22 = sqrt(-l21^2 + q22)",
        "= -d^2",
        "= 2*co*d",
    ):
        assert line in text


@pytest.mark.parametrize(
    "name", ["two_channels", "dc_motor", "common_sample_noise", "inertial_noise", "building"]
)
def test_kernel_agrees_with_sympy_beyond_one_section(name):
    family = FAMILIES[name]
    found = family.model.discretize(family.theta, family.dt)
    exact = family.model.derive().evaluate(family.theta, family.dt, digits=40)
    first = family.model.parameters[0]
    for key in ("Phi_d", "Q_d", "M", "Phi_star") + ("L_d", "L_star") * (name != "common_sample_noise"):
        for ours, theirs in (found, exact.at), (found.d[first], exact.d[first]):
            wanted = np.array(getattr(theirs, key).tolist(), complex).real
            assert getattr(ours, key) == pytest.approx(wanted, abs=1e-10 * np.abs(wanted).max() + 1e-30), key
    assert found.L_d @ found.L_d.T == pytest.approx(found.Q_d, abs=1e-13)
    assert found.Phi_star @ found.M == pytest.approx(found.M @ found.Phi_d, abs=1e-11)


def test_many_zeros_are_shown_in_the_form_that_is_fitted():
    from scipy.linalg import expm
    from scipy.signal import tf2ss

    model, bottom, top = symgen.tf(poles=5, zeros=4), np.poly([-1, -2, -3, -4, -5]), [1, 2, 3, 4, 5]
    theta = {f"a{k}": bottom[5 - k] for k in range(5)} | {f"c{k}": top[4 - k] for k in range(5)}
    theta |= {"Q": 1, "R_d": 0.1}
    found, exact = model.discretize(theta, 0.2), model.derive().evaluate(theta, 0.2, digits=30).at
    fitted = model.kernel.continuous(model.kernel.vector(theta), 0.2)
    assert np.array_equal(found.F, fitted.F) and found.F[:, 0] == pytest.approx(-bottom[1:])
    for key in "F", "Gamma", "Phi_d", "Q_d", "M", "Phi_star", "L_star":
        wanted = np.array(getattr(exact, key).tolist(), complex).real.squeeze()
        assert getattr(found, key) == pytest.approx(wanted, abs=1e-9 * np.abs(wanted).max()), key
    A, B, C, _ = tf2ss(top, bottom)
    assert found.M @ found.Gamma == pytest.approx([(C @ expm(A * 0.2 * k) @ B).item() for k in range(5)])


def test_joint_gain_of_several_outputs():
    from scipy.linalg import solve_discrete_are

    family = FAMILIES["two_channels"]
    found, system = family.model.discretize(family.theta, family.dt), family.system()
    Phi, Q, _, _ = system.step(family.dt)
    P = solve_discrete_are(Phi.T, system.C.T, Q, system.R)
    S, M = (
        system.C @ P @ system.C.T + system.R,
        np.array([h @ np.linalg.matrix_power(Phi, k) for h in system.C for k in (0, 1)]),
    )
    assert family.model.kernel.facts.indices == [2, 2]
    assert found.innovation_variance == pytest.approx(S, rel=1e-9)
    assert found.K_star == pytest.approx(M @ P @ system.C.T @ np.linalg.inv(S), rel=1e-8)


def test_parameters_named_like_the_filters_steps_stay_parameters():
    def discrete(gain, pole, level, noise):
        equations = {"y": f"{gain}/(s^2 + s + {pole})*w + v"}
        model = spec(equations, {"w": level, "v": noise}, f"{gain} {pole} {level} {noise}")
        found = model.discretize({gain: 2, pole: 3, level: 0.5, noise: 0.1}, 0.1)
        return np.array([found.K_star, *(slope.K_star for slope in found.d.values())])

    assert discrete("K1", "S", "P11", "R") == pytest.approx(discrete("a", "b", "c", "e"), rel=1e-10)


def test_the_printed_filter_is_the_one_that_runs(tmp_path):
    model = symgen.load("second_order")
    source = kernel_source(model.derive(), ["star"])
    right = model.discretize(THETA, 0.1)
    wrong = source.replace("const vec d_S = d_P11 + d_R;", "const vec d_S = d_P11 + 2*d_R;")
    (tmp_path / "k.so").write_bytes(compiler.compiled(self_contained(wrong), compiler.command(False)))
    kernel, library = Kernel(model.spec), build.interface().dlopen(str(tmp_path / "k.so"))
    kernel.library = lambda part="fit": library if part == "star" else model.kernel.library()
    gain = kernel.discretize(kernel.vector(THETA), 0.1)["K_star"]
    assert gain[0] == pytest.approx(right.K_star) and gain[-1] == pytest.approx(2 * right.d["R_d"].K_star)


def test_the_c_follows_the_derivation(tmp_path):
    model = symgen.load("second_order")
    right = model.discretize(THETA, 0.1)

    def altered(change):
        derivation = model.derive()
        change(derivation.steps, derivation.discrete)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.so"
        path.write_bytes(
            compiler.compiled(self_contained(kernel_source(derivation, ["star"])), compiler.command(False))
        )
        kernel, library = Kernel(model.spec), build.interface().dlopen(str(path))
        kernel.library = lambda part="fit": library if part == "star" else model.kernel.library()
        return kernel.discretize(kernel.vector(THETA), 0.1)

    def step(steps, discrete):
        steps.formulas[discrete.Q_d[1, 1]] *= 2

    def derivative(steps, discrete):
        steps.differentials[discrete.phi[1, 0]] = sp.S.Zero

    found = altered(step)
    assert (
        found["Q_d"][0, 1, 1] == pytest.approx(2 * right.Q_d[1, 1])
        and found["K_star"][0, 1] > 1.01 * right.K_star[1]
    )
    found = altered(derivative)
    assert found["K_star"][0] == pytest.approx(right.K_star)
    assert found["Phi_d"][2, 1, 0] == 0 != right.d["a0"].Phi_d[1, 0]


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("name", ["support", "second_order", "own_noise_filter", "dc_motor"])
def test_builds_without_warnings(cc, name, tmp_path):
    if not shutil.which(cc):
        pytest.skip(f"no {cc}")
    source = RUNTIME / "support.c" if name == "support" else FAMILIES[name].model.generate(tmp_path)
    native = ["-march=native"] * (name != "dc_motor" and os.uname().machine == "x86_64")
    command = [cc, "-O2", *native, "-Wall", "-Wextra", "-Werror", "-c", source]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]


def test_users_text_stays_text():
    nasty = "*/ x /*/ \\\n??/ <script> $\\input{x}$ 50% `"
    assert not any(bad in comment(nasty) for bad in ("*/", "/*", "\\", "\n", "??"))
    table = symgen.load("first_order").spec.table() | {"description": nasty}
    derivation = symgen.Model(from_table(table, nasty)).derive()
    assert "<script>" not in derivation.format("markdown").replace("\\<", "")
    assert "\\input" not in derivation.format("latex") and "50\\%" in derivation.format("latex")
    assert kernel_source(derivation).split("*/")[0].endswith("manual.\n ")


def test_high_order_and_coupled_models_can_be_read():
    coupled = spec({"p": "(w - q)/(s + a)", "q": "p/(s + b)", "y": "q + v"}, {"w": "1", "v": "1"}, "a b")
    assert "entry (1, 2) of exp(F T)" in str(coupled.derive())
    derivation = symgen.tf(poles=8, zeros=2).derive()
    brief, full = derivation.format(), derivation.format(full=True)
    assert brief.count("\n") < 50 and "Phi_d = exp(F T)" in brief and "d(q88) = " in full
    assert brief.split("Discrete model")[0] == full.split("Fundamental functions")[0]
    assert "sum over the roots" in symgen.tf(poles=12, zeros=2).derive().format("latex")


def test_models_pickle():
    model = pickle.loads(pickle.dumps(symgen.load("second_order")))
    assert np.array_equal(
        model.discretize(THETA, 0.1).K_star, symgen.load("second_order").discretize(THETA, 0.1).K_star
    )


def test_generated_is_fresh():
    """SYMGEN_REGENERATE=1 rewrites the folder in place of comparing it."""
    if not sp.__version__.startswith("1.14"):
        pytest.skip("the printed form depends on SymPy's release")
    folder, wanted = ROOT / "generated", {}
    for name in catalogue():
        model = symgen.load(name)
        files = kernel_files(model.derive())
        wanted |= {
            path: text
            for path, text in files.items()
            if path in (f"{name}.c", f"{name}_frequency.c") or "/" in path
        }
        wanted[f"{name}.md"] = model.derive().format("markdown")
    if os.environ.get("SYMGEN_REGENERATE"):
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "symgen_runtime").mkdir(parents=True)
        for name, text in wanted.items():
            (folder / name).write_text(text)
    cure = "run: SYMGEN_REGENERATE=1 pytest tests/symbolic/test_derivation.py -k fresh"
    assert sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*")) == sorted(wanted), cure
    for name, text in wanted.items():
        difference = list(
            difflib.unified_diff((folder / name).read_text().splitlines(), text.splitlines(), n=0)
        )
        assert not difference, "\n".join([name, *difference[:20], cure])
