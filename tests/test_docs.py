"""The manual's examples run as they stand, and its links and its table of equations lead somewhere."""

import re
import shlex

import pytest
from click.testing import CliRunner
from places import ROOT

from symgen.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    """Python blocks share one namespace. A TOML block that opens with `# NAME.toml` is that file, and lines
    of a `console` block that open with `$ symgen` are run."""
    monkeypatch.chdir(tmp_path)
    namespace, text = {"__name__": "example"}, page.read_text()
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "toml" and (named := re.match(r"# (\w+\.toml)", code)):
            (tmp_path / named[1]).write_text(code)
        for line in re.findall(r"^\$ symgen (.*)", code, re.M) if language == "console" else ():
            result = CliRunner().invoke(main, shlex.split(line, comments=True), catch_exceptions=False)
            assert result.exit_code == 0, result.output
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_every_equation_of_the_method_has_its_place():
    rows = [
        line.split("|")[1:-1]
        for line in (ROOT / "docs/method.md").read_text().splitlines()
        if line.startswith("| (")
    ]
    labels = set()
    for label, _, *places in rows:
        for first, last in re.findall(r"\((\d+)\)(?: to \((\d+)\))?", label):
            labels |= set(range(int(first), int(last or first) + 1))
        for path, name in re.findall(r"`([\w/]+\.[\w.]+)(?::(\w+))?`", "".join(places)):
            assert name in (ROOT / path).read_text(), (path, name)
    assert labels == set(range(1, 58))
