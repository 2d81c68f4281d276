"""The compile cache, used by whole processes."""

import os
import signal
import subprocess
import sys
import time

import pytest

from symgen.spec.files import CATALOGUE

SCRIPT = """
import sys, symgen
model = symgen.load(sys.argv[1])
print(model.objective([0.3, -1, 0.5, 2], dt=1)({"c0": 1, "a0": 1, "R_d": 1}).value, "sympy" in sys.modules)
"""


def start(cache, model="first_order", **environment):
    fast = {"SYMGEN_CACHE": str(cache), "SYMGEN_CFLAGS": "-O0"}
    command = [sys.executable, "-c", SCRIPT, str(model)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(command, env=os.environ | fast | environment, cwd=cache.parent, **pipes)


def finish(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    value, cold = out.split()
    return float(value), cold == "True"


def test_races_damage_and_edits(tmp_path):
    cache = tmp_path / "cache"
    (value,) = {finish(process)[0] for process in [start(cache) for _ in range(8)]}
    assert finish(start(cache)) == (value, False)

    for path in cache.iterdir():
        if path.suffix != ".key":
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert finish(start(cache)) == (value, True)

    spec, text = tmp_path / "first_order.toml", (CATALOGUE / "first_order.toml").read_text()
    spec.write_text(text)
    assert finish(start(cache, spec)) == (value, False)
    spec.write_text(text.replace("s + a0", "s + 2*a0"))
    assert finish(start(cache, spec))[0] != pytest.approx(value, abs=1e-3)


def test_killed_build(tmp_path):
    cache, stalled = tmp_path / "cache", tmp_path / "cc"
    stalled.write_text(
        f'#!/bin/sh\n[ -n "$STALL" ] && echo part > kernel.so && touch "{tmp_path}/began" && sleep 60\nexec cc "$@"\n'
    )
    stalled.chmod(0o755)
    process = start(cache, CC=str(stalled), STALL="1")
    while not (tmp_path / "began").exists() and process.poll() is None:
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    value, cold = finish(start(cache, CC=str(stalled)))
    assert cold and finish(start(cache, CC=str(stalled))) == (value, False)


@pytest.mark.parametrize(
    ("environment", "words"), [({"CC": "no-such-cc"}, "apt install gcc"), ({"CC": "false"}, "source is kept")]
)
def test_compiler_trouble_is_explained(tmp_path, environment, words):
    _, err = start(tmp_path / "cache", **environment).communicate()
    assert "BuildError" in err and words in err
