"""Text that instruments and simulators save by frequency, rewritten as the plain tables that `text` reads."""

import cmath
import math
import re
from collections.abc import Callable
from typing import NamedTuple

from symgen.errors import DataError
from symgen.mdb.table import Options, pick

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COMPLEX = rf"(?<![\w.])\(?([-+]?{_NUMBER}) ?(\+-|[-+]) ?({_NUMBER})[ij]\b\)?"
_SPICE = rf"(?<=\t)\(?([-+]?{_NUMBER})(dB)?,([-+]?{_NUMBER})[^\t\n]*"


class Plain(NamedTuple):
    """The lines from number `skipped` on. Complex cells have their real parts in `lines`, the rest in `imag`."""

    lines: list[str]
    skipped: int = 0
    imag: list[str] | None = None


Dialect = Callable[[list[str], Options], Plain]


def dialect(head: list[str]) -> Dialect | None:
    """What rewrites a file that begins with these lines, if it needs that."""
    if len(head) < 2:
        return None
    if head[0].startswith("Freq.\t") and any("," in line for line in head[1:3]):
        return _ltspice
    if head[0].startswith(("EC-Lab", "BT-Lab")) and any("freq/Hz" in line for line in head):
        return _potentiostat
    if head[0].lstrip('"').upper().startswith(("ZPLOT", "ZVIEW", "Z60W")):
        return _potentiostat
    if head[0].startswith("EXPLAIN") and "EIS" in head[1]:
        return _potentiostat
    if head[0].startswith(("#,Freq", "#, Freq")):  # an oscilloscope's row numbers, not a comment
        return lambda lines, _: Plain(["No" + lines[0][1:], *lines[1:]])
    middle = head[len(head) // 2][:2000]
    return _complex_cells if ("j" in middle or "i" in middle) and re.search(_COMPLEX, middle) else None


def _potentiostat(lines: list[str], _: Options) -> Plain:
    """Gamry, BioLogic and ZView put settings, and even other tables, above the impedances."""
    found = (k for k, line in enumerate(lines) if re.search(r"(?i)freq.*(zreal|re\(z\)|z')", line[:2000]))
    start = next(found, None)
    if start is None:
        return Plain(lines)
    heading, *rows = ("\n" if line.startswith("End Comments") else line for line in lines[start:])
    if "\t" not in heading and "," not in heading:  # ZView spaces its headings, whatever parts the numbers
        delimiter = "\t" if "\t" in "".join(rows[:3]) else "," if "," in "".join(rows[:3]) else " "
        heading = delimiter.join(heading.strip('" \n').replace(" (", "(").split()) + "\n"
    return Plain([heading, *rows], start)


def _ltspice(lines: list[str], options: Options) -> Plain:
    """An AC analysis, in polar or Cartesian form. Each step of a stepped one is another system."""
    steps = [k for k, line in enumerate(lines) if line.startswith("Step Information")]
    start, stop = 0, len(lines)
    if steps:
        step = pick(options.sheet or 1, [""] * len(steps))
        if step is None or (options.sheet is None and len(steps) > 1):
            raise DataError(f"there are {len(steps)} steps; choose one by its number, with sheet")
        start, stop = steps[step], [*steps, stop][step + 1]

    def value(cell: re.Match[str]) -> complex:
        a, b = float(cell[1]), float(cell[3])
        if not cell[0].startswith("("):
            return complex(a, b)
        return cmath.rect(10 ** (min(a, 6000) / 20) if cell[2] else a, math.radians(b))

    heading = lines[0].replace("Freq.", "Frequency (Hz)", 1)
    return _parts([heading, *lines[start + 1 : stop]], _SPICE, value)._replace(skipped=start)


def _complex_cells(lines: list[str], _: Options) -> Plain:
    """As NumPy, pandas and MATLAB write them."""
    return _parts(lines, _COMPLEX, lambda cell: complex(float(cell[1]), float(cell[2][-1] + cell[3])))


def _parts(lines: list[str], pattern: str, value: Callable[[re.Match[str]], complex]) -> Plain:
    real = [re.sub(pattern, lambda cell: f"{value(cell).real:.17e}", line) for line in lines]
    imag = [re.sub(pattern, lambda cell: f"{value(cell).imag:.17e}", line) for line in lines]
    return Plain(real, 0, imag)
