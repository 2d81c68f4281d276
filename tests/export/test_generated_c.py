"""The output of `symgen generate` from C alone, and the generated C on other processors."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from families import FAMILIES
from places import ROOT

import symgen
from symgen.spec.schema import from_table

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
WARNINGS = ["-Wall", "-Wextra", "-Werror"]


def run(*command, folder=None, given=""):
    done = subprocess.run(list(map(str, command)), cwd=folder, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["second_order", "dc_motor"])
def test_the_example_evaluates_the_likelihood_and_its_gradient(name, tmp_path):
    family = FAMILIES[name]
    source = family.model.generate(tmp_path)
    run("cc", *WARNINGS, "-c", source, folder=tmp_path)
    example = [f"{name}_example.c", f"{name}.o", "-o", "example", "-pthread", "-lm"]
    run("cc", "-std=c99", "-pedantic", *WARNINGS, *example, folder=tmp_path)
    assert np.isfinite([float(line.split()[1]) for line in run(tmp_path / "example").splitlines()]).all()

    t, theta = np.arange(60) * family.dt, family.theta
    y, u = family.record(t)
    values = [theta.get(parameter.name, parameter.fixed) for parameter in family.model.spec.parameters]

    def oracle(**moved):
        return -family.system(theta | moved).loglike(t, y, u, stationary=not family.free_start)

    for missing in [], [5]:
        y[missing, 0] = np.nan
        table = "\n".join(" ".join(map(str, row)) for row in (y if u is None else np.hstack([y, u])))
        found = dict(map(str.split, run(tmp_path / "example", family.dt, *values, given=table).splitlines()))
        assert float(found["criterion"]) == pytest.approx(oracle(), abs=1e-7)
        for key, value in theta.items():
            slope = (oracle(**{key: value * 1.00001}) - oracle(**{key: value * 0.99999})) / 2e-5
            assert float(found[f"d/d{key}"]) * value == pytest.approx(slope, rel=1e-5, abs=1e-5)
    for arguments, table in ([1], ""), ([family.dt, *values], "1 x"), ([0, *values], "1 2 3"):
        command = [tmp_path / "example", *map(str, arguments)]
        assert subprocess.run(command, input=table.encode(), capture_output=True).returncode == 2


def test_text_and_names_are_safe_and_the_header_is_cpp(tmp_path):
    text, folder = "*/ broken /* ??/\n#error \\", tmp_path / "out"
    spec = replace(FAMILIES["first_order"].model.spec, name="../up", description=text)
    model = symgen.Model(replace(spec, parameters=tuple(replace(p, unit=text) for p in spec.parameters)))
    assert model.generate(folder) == model.generate(folder) == folder / "up.c"
    assert list(tmp_path.iterdir()) == [folder]
    assert sorted(path.name for path in folder.iterdir()) == [
        "symgen_runtime",
        "up.c",
        "up.h",
        "up_example.c",
        "up_frequency.c",
        "up_frequency.h",
    ]
    run(
        "cc",
        "-trigraphs",
        *WARNINGS,
        "-fsyntax-only",
        "up.c",
        "up_example.c",
        "up_frequency.c",
        folder=folder,
    )
    if shutil.which("c++"):
        run("c++", "-pedantic", *WARNINGS, "-fsyntax-only", "-x", "c++", "up_frequency.h", folder=folder)
    (folder / "up.h").write_text("mine")
    with pytest.raises(symgen.SpecError, match="already has up.h"):
        model.generate(folder)
    assert (folder / "up.h").read_text() == "mine"


def test_models_share_a_folder_and_its_runtime_is_guarded(tmp_path):
    first = symgen.load("second_order").generate(tmp_path)
    runtime = {path: path.read_text() for path in (tmp_path / "symgen_runtime").iterdir()}
    second = symgen.Model(replace(symgen.load("dc_motor").spec, name="kernel")).generate(tmp_path)
    assert runtime == {path: path.read_text() for path in (tmp_path / "symgen_runtime").iterdir()}
    run("cc", *WARNINGS, "-fsyntax-only", f"-I{tmp_path}", first, second)

    text = first.read_text()
    assert text.count("\n") < 400 and "const double zeta = " in text and "const vec d_K2 = " in text
    (tmp_path / "symgen_runtime" / "filter.h").write_text("mine")
    with pytest.raises(symgen.SpecError, match="already has symgen_runtime/filter.h"):
        symgen.load("rlc").generate(tmp_path)
    assert not (tmp_path / "rlc.c").exists()
    shutil.rmtree(tmp_path / "symgen_runtime")
    (tmp_path / "symgen_runtime").write_text("mine")
    with pytest.raises(symgen.SpecError, match="symgen_runtime is a file"):
        symgen.load("rlc").generate(tmp_path)


def test_parameters_may_have_names_that_c_or_the_filter_uses(tmp_path):
    names = (
        "int unix NAN M_PI STATES model theta x K P S P11 x1 R variance d_R cross1 pack vec wide out j T Q_d"
        " omega angular coefficient level cvec lane_fill complex_of copysign PI v1 z1 k1 restrict"
    )
    gain = "(" + " + ".join(names.split()) + ")"
    equations = {"q": "w/(s + R)", "y": f"{gain}*q + v", "z": "K*P*q + e", "idle": "n"}
    table = {
        "outputs": ["y", "z", "idle"],
        "equations": equations,
        "parameters": {n: {} for n in names.split()},
    }
    table["noise"] = {"w": {"intensity": "Q_d"}, **{noise: {"variance": "variance"} for noise in "ven"}}
    table["derived"] = {"double": "2*K", "h0": "double + S", "functions": "h0*T"}
    source = symgen.Model(from_table(table, "names")).generate(tmp_path)
    run("cc", *WARNINGS, "-fsyntax-only", source, tmp_path / "names_frequency.c")


PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include "NAME_frequency.h"
int main(void) {
    double theta[SG_PARAMETERS], f = 0.2, G[2];
    void *workspace = malloc(sg_spectral_bytes());
    for (int k = 0; k < SG_PARAMETERS; k++) theta[k] = 0.5;
    sg_response(theta, &f, 1, NULL, 0, G, workspace);
    return printf("%.17g %.17g", G[0], G[1]) < 0;
}
"""


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("randles", lambda s: 0.5 + 1 / (0.5 * s**0.5 + 1 / (0.5 + 0.5 * (2 / s) ** 0.5))),
        ("rlc", lambda s: 1 / (0.25 * s * s + 0.25 * s + 1)),
    ],
)
def test_the_frequency_kernel_from_c(name, wanted, tmp_path):
    sources = {symgen.load(name).generate(tmp_path), tmp_path / f"{name}_frequency.c"}
    (tmp_path / "main.c").write_text(PROGRAM.replace("NAME", name))
    run("cc", *WARNINGS, "main.c", *sources, "-pthread", "-lm", folder=tmp_path)
    assert complex(*map(float, run(tmp_path / "a.out").split())) == pytest.approx(wanted(0.4j * np.pi))


@pytest.mark.parametrize(
    ("target", "tools"),
    [("cortex-m4", ["arm-none-eabi-gcc"]), ("aarch64", ["aarch64-linux-gnu-gcc", "qemu-aarch64", "make"])],
)
def test_other_processors(target, tools):
    if not all(map(shutil.which, tools)):
        pytest.skip(f"needs the cross tools {', '.join(tools)}")
    assert f"{target}: ok" in run(sys.executable, ROOT / ".ci" / "cross", target, "--quick")
