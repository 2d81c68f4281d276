"""The sampling interval, where a file states it beside the data."""

import math
import re
from collections.abc import Iterable, Iterator

from symgen.mdb.table import split_unit
from symgen.mdb.units import PREFIXES, seconds_in

_INTERVAL = re.compile(
    r"dt|ts|delta[tx]|x?increment|xincr?|interval|timestep|(sampl(e|ing)|time|log(ging)?)(interval|period|increment)"
    r"|samplingtime|tinterval|wfincrement"
)
_RATE = re.compile(r"fs|sr|srate|(sampl(e|ing)|scan|data)(rate|freq(uency)?)|samplespersec(ond)?")
_STATEMENT = re.compile(
    r"([^\W\d][\w ()\[\]/.-]{0,40}?)[ \t:=,;]+([+-]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][+-]?\d+)?)"
    r"[ \t]*([^\W\d][\w/]*)?(?=[\t,;]|\s*$)"
)


def stated_interval(facts: Iterable[tuple[str, float, str]]) -> tuple[float | None, str, str]:
    """The interval among (name, value, unit) facts if they agree on one, the name that gave it and its unit."""
    found = []
    for heading, value, unit in facts:
        name, heading_unit = split_unit(heading.strip())
        unit = unit or heading_unit
        key = re.sub(r"[\W_]", "", name.lower())
        if not 0 < value < math.inf:
            continue
        if _INTERVAL.fullmatch(key) and (scale := seconds_in(unit or "s")):
            found.append((value * scale, name, "s" if unit else ""))
        elif _RATE.fullmatch(key):
            match = re.fullmatch(r"(.?)(?i:hz|sa?/s|sps|samples/s(?:ec)?)", unit or "Hz")
            if match and match[1] in PREFIXES:
                found.append((1 / value / PREFIXES[match[1]], name, "s"))
    if not found or any(not math.isclose(dt, found[0][0], rel_tol=1e-3) for dt, *_ in found):
        return None, "", ""
    return found[0]


def header_facts(rows: list[list[str]], mark: str | None) -> Iterator[tuple[str, float, str]]:
    """Named numbers in the rows above a table: 'dt = 2 ms', 'Rate,500', or a value below its name."""
    for above, row in zip([[], *rows], rows):
        pairs = [f"{name}\t{cell}" for name, cell in zip(above, row)]
        for line in ["\t".join(row)[:1000], *pairs[:100]]:
            for name, value, unit in _STATEMENT.findall(line[:1000]):
                if mark != "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", value):
                    continue  # thousands or decimals: better no interval than a wrong one
                yield name, float(value.replace(",", ".")), unit
