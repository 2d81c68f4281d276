"""Exported filters against fit.filter() and a dense oracle, under strict flags and sanitizers."""

import ctypes
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from families import FAMILIES, Family, spec

import symgen
from symgen.cli import main
from symgen.spec.files import catalogue
from symgen.spec.schema import from_table

pytestmark = pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")

STRICT = "-std=c99 -pedantic -Wall -Wextra -Werror"
SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all"
CABLE = {"a0": 3.3e14, "a1": 2e6, "R_d": 1e-3}


def listed(name, theta, dt, **options):
    return Family(lambda: symgen.load(name), theta, None, dt, options | {"hold": "zoh"})


CATALOGUE = {
    "building": FAMILIES["building"],
    "cable_ladder": listed("cable_ladder", CABLE, 2e-8),
    "cable_section": listed("cable_section", CABLE | {"Q": 1e-8}, 2e-8),
    "cable_section_input": listed("cable_section_input", CABLE, 2e-8),
    "cantilever": listed("cantilever", {"frequency": 3, "Q": 8, "rms": 1, "R_d": 0.01}, 0.04),
    "dc_motor": FAMILIES["dc_motor"],
    "first_order": FAMILIES["first_order"],
    "first_order_delay": FAMILIES["delay_of_2.4_samples"],
    "inertial_noise": FAMILIES["inertial_noise"],
    "integrating": FAMILIES["integrator"],
    "optical_trap": listed("optical_trap", {"corner": 0.4, "diffusion": 2, "R_d": 0.05}, 0.1),
    "oscillator": FAMILIES["critical_damping"],
    "rlc": listed("rlc", {"R": 30, "L": 0.01, "C": 1e-6, "R_d": 1e-4}, 2e-5, fixed={"C": 1e-6}),
    "second_order": FAMILIES["second_order"],
    "second_order_delay": FAMILIES["interpolated_delay"],
}
CASES = CATALOGUE | {name: FAMILIES[name] for name in ("feedthrough", "common_sample_noise")}

# For each sample and output: the filter's mean and std, the same 4 ahead, and the steady form's two means.
DRIVER = """
#include "f.h"
void run(long samples, const f_real *start, const f_real *y, const f_real *u, int planned,
         f_real (*out)[6][f_OUTPUTS], f_real (*states)[f_STATES]) {
    f_filter filter;
    f_steady steady;
    f_init(&filter, start), f_steady_init(&steady, start);
    for (long i = 0; i < samples; i++, y += f_OUTPUTS, u += f_INPUTS) {
        if (i + 4 <= samples) f_predict(&filter, 4, planned ? u : 0, out[i + 3][2], out[i + 3][3]);
        if (i + 4 <= samples) f_steady_predict(&steady, 4, planned ? u : 0, out[i + 3][5]);
        f_step(&filter, y, u, out[i][0], out[i][1]), f_steady_step(&steady, y, u, out[i][4]);
        f_state(&filter.centre, states[i]);
    }
}
"""


def shell(command, folder):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@cache
def fitted(name):
    family = CASES[name]
    inputs = len(family.model.spec.inputs)
    u = np.random.default_rng(1).normal(size=(500, inputs)).repeat(3, 0) if inputs else None
    y = family.model.simulate(family.theta, 1500, family.dt, 0, u, hold=family.options.get("hold")).y
    return family.model.fit(y + 0.3, u=u, dt=family.dt, start=family.theta, **family.options)


def held(model, theta, record, **options):
    """A fit that keeps these values."""
    return model.fit(record, fixed=theta, offset=False, criterion="ml", **options)


def compiled(fit, folder, **options):
    """The exported filter as a function of a record and an initial state."""
    fit.export(folder, name="f", **options)
    (folder / "driver.c").write_text(DRIVER)
    shell("cc -O1 -shared -fPIC driver.c f.c -o f.so -lm", folder)
    library, real = ctypes.CDLL(str(folder / "f.so")), {"float": "f"}.get(options.get("precision"), "d")

    def run(record, start, planned=True):
        given = [None if a is None else np.ascontiguousarray(a, real) for a in (start, record.y, record.u)]
        out = np.full((len(record), 6, record.outputs), np.nan, real)
        states = np.empty((len(record), fit.kernel.facts.states), real)
        pointers = [None if a is None else ctypes.c_void_p(a.ctypes.data) for a in (*given, out, states)]
        library.run(ctypes.c_long(len(record)), *pointers[:3], planned, *pointers[3:])
        names = "mean", "std", "ahead", "ahead_std", "steady", "steady_ahead"
        return SimpleNamespace(states=states, **dict(zip(names, out.swapaxes(0, 1))))

    return run


def test_the_table_covers_the_catalogue():
    in_time = [name for name in catalogue() if not symgen.load(name).kernel.facts.obstacle]
    assert [family.model.name for family in CATALOGUE.values()] == list(CATALOGUE) == in_time


@pytest.mark.parametrize("name", CASES)
def test_both_forms_reproduce_the_fit(name, tmp_path):
    fit = fitted(name)
    run, gappy, errors = compiled(fit, tmp_path), fit.data[0][:], {}
    gappy.y = np.where(np.random.default_rng(0).random(gappy.y.shape) < 0.1, np.nan, gappy.y)
    gappy.y[200:260] = np.nan
    for record in gappy, fit.data[0]:
        now, ahead = fit.filter(record), fit.predict(4, record)
        found = run(record, ahead.states[0])
        assert found.states == pytest.approx(now.states, abs=1e-10 * np.abs(now.states).max())
        errors[record is gappy] = [found.mean - now.mean, found.std - now.std]
        errors[record is gappy] += [(found.ahead - ahead.mean)[3:], (found.ahead_std - ahead.std)[3:]]
    array = np.abs(np.vstack([*errors[False], *errors[True]])).max()
    steady = np.abs([found.steady - now.mean, found.steady_ahead - ahead.mean])[:, -300:].max()
    print(f"{name}: square-root form {array:.1e}, steady-state form {steady:.1e}")
    assert array < 1e-10 and steady < 1e-10


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("name", CATALOGUE)
def test_strict_c_under_sanitizers(name, compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    fitted(name).export(tmp_path)
    fitted(name).export(tmp_path, name="single", precision="float")
    assert shell(f"make check CC={compiler} CFLAGS='{STRICT} {SANITIZE}'", tmp_path).count("passed") == 2
    more = "-Wdouble-promotion -Wconversion -Wshadow"
    shell(f"{compiler} -O2 {STRICT} {more} -c single.c -o single.o", tmp_path)
    symbols = [line.split()[-2:] for line in shell("nm single.o", tmp_path).splitlines()]
    assert not [symbol for kind, symbol in symbols if kind in "bBdDC"], "mutable globals"
    harmless = {"sqrtf", "memcpy", "memset", "memmove", "__stack_chk_fail"}
    assert {symbol for kind, symbol in symbols if kind == "U"} <= harmless


def test_against_dense_conditioning(tmp_path):
    family, t = FAMILIES["second_order"], np.arange(40) * 0.25
    y, _ = family.record(t)
    y[[0, 7, 8]] = np.nan
    fit = held(family.model, family.theta, fitted("second_order").data[0], initial="stationary")
    found = compiled(fit, tmp_path, dt=0.25)(symgen.Record(y, dt=0.25), None)  # not the fit's interval
    cov, _ = family.system().moments(t, True)
    signal = cov - family.theta["R_d"] * np.eye(len(t))
    for k in range(1, len(t)):
        known = np.flatnonzero(~np.isnan(y[: k + 1, 0]))
        weights = np.linalg.solve(cov[np.ix_(known, known)], signal[known, k])
        assert found.mean[k] == pytest.approx(weights @ y[known], abs=1e-10)
        assert found.std[k] ** 2 == pytest.approx(signal[k, k] - weights @ signal[known, k], abs=1e-10)


@pytest.mark.parametrize("wn", [1, 2e7])
def test_float_at_order_6(wn, tmp_path):
    """Butterworth poles, with noise whose deviation is 10% of the signal's. In any unit of time."""
    bottom = np.poly(wn * np.exp(1j * np.pi * (np.arange(6) + 3.5) / 6)).real
    model, dt = symgen.tf(poles=6, zeros=0), 0.01 / wn
    theta = {f"a{k}": a for k, a in enumerate(bottom[:0:-1])} | {"c0": bottom[-1] / wn**0.5, "R_d": 0}
    theta["R_d"] = 0.01 * model.simulate(theta, 100_000, dt, seed=1).y.var()
    record = model.simulate(theta, 100_000, dt, seed=1)
    fit = held(model, theta, record, initial="stationary")
    found, mean = compiled(fit, tmp_path, precision="float")(record, None), fit.filter().mean
    errors = np.abs([found.mean - mean, found.steady - mean]) / fit.predict().std[-1]
    print(f"float: square-root form {errors[0].max():.1e}, steady-state form {errors[1, 10_000:].max():.1e}")
    assert errors[0].max() < 1e-3 and errors[1, 10_000:].max() < 1e-3


@pytest.mark.parametrize("delay", [0, 0.1, 0.3, 0.30000000000000004, 31.25])
@pytest.mark.parametrize("hold", ["zoh", "foh"])
def test_delays_of_whole_samples_and_long_ones(delay, hold, tmp_path):
    family = FAMILIES["feedthrough"]
    record = fitted("feedthrough").data[0]
    fit = held(family.model, family.theta | {"L": delay}, record, hold=hold)
    ahead = fit.predict(4)
    found = compiled(fit, tmp_path)(record, ahead.states[0])
    assert found.mean == pytest.approx(fit.filter().mean, abs=1e-10)
    assert found.steady_ahead[3:] == pytest.approx(ahead.mean[3:], abs=1e-10)


def test_one_input_with_two_delays(tmp_path):
    model = spec(
        {"y": "(exp(-L*s) + s*exp(-M*s)/2) / (s + a) * u + v"}, {"v": "R"}, "L M a R", "u", hold="foh"
    )
    theta = {"L": 0.12, "M": 0.27, "a": 2, "R": 0.01}
    record = model.simulate(theta, dt=0.1, seed=0, u=np.random.default_rng(0).normal(size=100))
    fit = held(model, theta, record)
    found = compiled(fit, tmp_path)(record, fit.predict().states[0])
    assert found.mean == pytest.approx(fit.filter().mean, abs=1e-10)


def test_no_sample_noise(tmp_path):
    family = FAMILIES["second_order"]
    record = fitted("second_order").data[0]
    found = compiled(held(family.model, family.theta | {"R_d": 0}, record, initial="stationary"), tmp_path)
    assert found(record, None).mean == pytest.approx(record.y, abs=1e-12)


@pytest.mark.parametrize("precision", ["double", "float"])
def test_an_unknown_start_is_found_and_inputs_can_be_kept(precision, tmp_path):
    fit = fitted("integrating")
    run, later = compiled(fit, tmp_path, precision=precision), fit.data[0][700:]
    found = run(later, None)
    assert (np.abs(found.mean - fit.filter().mean[700:]) < 4 * found.std)[20:].all()
    later.u = np.ones_like(later.u)
    assert np.array_equal(run(later, None, planned=False).ahead[4:], run(later, None).ahead[4:])


def test_the_self_test_notices_a_wrong_constant(tmp_path):
    source = fitted("second_order").export(tmp_path)[1]
    source.write_text(source.read_text().replace("x[0] += change1", "x[0] += 1.000001 * change1"))
    done = subprocess.run(["make", "check"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "FAILED" in done.stdout


@pytest.mark.skipif(not shutil.which("c++"), reason="needs c++")
def test_two_filters_and_a_tracker_link_into_one_cpp_program(tmp_path):
    fitted("second_order").export(tmp_path, name="a", tracker=True, forgetting=0.999)
    fitted("dc_motor").export(tmp_path, name="b", precision="float")
    (tmp_path / "main.cpp").write_text(
        '#include "a.h"\n#include "b.h"\n#include "a_tracker.h"\n'
        "int main() { a_filter a; b_steady b; a_init(&a, a_start); b_steady_init(&b, nullptr);"
        "return a_tracker_init(nullptr, 0, &a_tracker_fitted) != -1; }\n"
    )
    shell("cc -c a.c a_tracker.c && cc -Db_STEADY_ONLY -Wall -Wextra -Werror -c b.c", tmp_path)
    shell("c++ -std=c++11 -pedantic -Wall -Wextra -Werror main.cpp *.o -o main && ./main", tmp_path)


def test_the_header_describes_the_model(tmp_path):
    header = fitted("dc_motor").export(tmp_path)[0].read_text()
    for words in (
        "(voltage - K*omega) / (L*s + R)",
        " ohm",
        "voltage [V], held",
        "interval: 0.002",
        "additions",
    ):
        assert words in header


AWKWARD = "*/ int broken; /* \\\n#error broken ??/\n*\\\n/ \r\0 \u202e $(shell false) ??/"


def test_users_text_stays_text(tmp_path):
    fit, folder = fitted("first_order_delay"), tmp_path / "deep" / "out"
    table = fit.spec.table() | {"description": AWKWARD}
    table["parameters"]["K"]["unit"] = table["inputs"]["u"]["unit"] = AWKWARD
    table["derived"]["corner"]["unit"] = "\\"
    model = symgen.Model(from_table(table, "../../" + AWKWARD))
    paths = replace(fit, kernel=model.kernel).export(folder, tracker=True)
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == sorted(paths)
    assert {path.parent for path in paths} == {folder}
    assert shell("make check CFLAGS='-trigraphs -Wall -Wextra -Werror'", folder).count("passed") == 2
    for header in folder.glob("*.h"):
        assert "int broken" not in shell(f"cc -E -trigraphs {header.name}", folder)
    assert "int broken" in paths[0].read_text()


@pytest.mark.parametrize(
    ("name", "stem"),
    [("/tmp/x", "tmp_x"), ("..", "model"), ("2nd order", "model_2nd_order"), ("math", "model_math")]
    + [("-o $(x)", "o_x"), ("ω", "omega"), ("x" * 300, "x" * 100)],
)
def test_names(name, stem, tmp_path):
    assert fitted("first_order").export(tmp_path, name=name)[0] == tmp_path / f"{stem}.h"


def test_other_files_are_safe(tmp_path):
    fit = fitted("first_order")
    (tmp_path / "Makefile").write_text("mine")
    (tmp_path / "first_order.c").write_text("mine")
    with pytest.raises(symgen.SpecError, match="already has first_order.c"):
        fit.export(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    first = {path: path.read_bytes() for path in fit.export(tmp_path, name="other")}
    assert {path: path.read_bytes() for path in fit.export(tmp_path, name="other")} == first
    assert (tmp_path / "Makefile").read_text() == (tmp_path / "first_order.c").read_text() == "mine"
    assert "passed" in shell("make -f symgen.mk check clean", tmp_path)
    (tmp_path / "link.h").symlink_to(tmp_path / "nowhere")
    with pytest.raises(symgen.SpecError, match="already has link.h"):
        fit.export(tmp_path, name="link")
    with pytest.raises(symgen.SpecError, match="is a file"):
        fit.export(tmp_path / "Makefile")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "half"}, "unknown precision"),
        ({"precison": "float"}, "did you mean 'precision'"),
        ({"forgetting": 0.99}, "belongs to the tracker"),
        ({"tracker": True, "forgetting": 2}, "forgetting must be"),
        ({"dt": -1}, "dt must be"),
        ({"dt": 1e-9}, "a delay is"),
        ({"name": 3}, "must be text"),
    ],
)
def test_bad_options(options, message, tmp_path):
    with pytest.raises(symgen.SymgenError, match=message):
        fitted("first_order_delay").export(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_the_command_exports_a_saved_fit(tmp_path):
    fit, saved = fitted("building"), str(tmp_path / "fit.json")
    fit.save(saved)
    result = CliRunner().invoke(main, ["export", saved, "-o", str(tmp_path / "a"), "--precision", "float"])
    assert result.exit_code == 0, result.output
    for path in fit.export(tmp_path / "b", precision="float"):
        assert str(tmp_path / "a" / path.name) in result.output
        assert (tmp_path / "a" / path.name).read_text() == path.read_text()
    assert CliRunner().invoke(main, ["export", str(tmp_path / "none.json"), "-o", "x"]).exit_code == 2


def test_importing_is_cheap():
    code = "import sys, symgen.export; assert not {'numpy', 'sympy', 'jinja2'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
