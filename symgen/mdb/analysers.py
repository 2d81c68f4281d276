"""The exchange formats of network and vibration analysers: Touchstone, and data set 58 of a universal file."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from symgen.errors import DataError, optional
from symgen.mdb.frequency import FrequencyResponse, network
from symgen.mdb.headings import hertz_in
from symgen.mdb.table import Column, Options, Table

# For each kind of parameter: the letters of its outputs and inputs, and each entry's power of the ohm.
_PARAMETERS: dict[str, tuple[str, str, Any]] = {
    "s": ("b", "a", 0),
    "z": ("v", "i", 1),
    "y": ("i", "v", -1),
    "h": ("y", "u", [[1, 0], [0, -1]]),
    "g": ("y", "u", [[-1, 0], [0, 1]]),
}
_FUNCTIONS = {"response": (4, 5), "spectrum": (9, 2), "time": (1,)}  # UFF's types, in order of preference
_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
_Function = dict[str, Any]


def read_touchstone(path: Path, options: Options) -> FrequencyResponse:
    """The parameters that the file holds. Unlike skrf.Network, this parser never tries to unpickle."""
    parser, conversions = (
        optional(f"skrf.{module}", "touchstone", "reading Touchstone")
        for module in ("io.touchstone", "network")
    )
    file = parser.Touchstone(str(path))
    f, matrices = file.get_sparameter_arrays()
    if not len(f):
        raise DataError("there are no rows of numbers")
    output, input, ohms = _PARAMETERS[file.parameter]
    if file.parameter != "s":
        matrices = getattr(conversions, f"s2{file.parameter}")(matrices, file.z0)
        if file.version == "1.0":  # normalised values, all of which scikit-rf scales as impedances
            matrices = matrices * file.z0[:, :, None] ** (np.array(ohms) - 1)
    response = network(f, matrices, file.z0, output, input)
    references = ", ".join(dict.fromkeys(f"{z.real:g}" for z in file.z0[0]))
    response.source = f"{file.parameter.upper()} parameters, reference {references} ohm; {len(f)} frequencies"
    return response


def read_uff(path: Path, options: Options) -> FrequencyResponse | Table:
    """The responses in a file, or else its spectra, or else its time records. `sheet` chooses among these."""
    file = optional("pyuff", "uff", "reading a universal file").UFF(str(path))
    sets = [file.read_sets(k) for k, kind in enumerate(file.get_set_types()) if kind == 58]
    kinds = {kind: [s for s in sets if s["func_type"] in types] for kind, types in _FUNCTIONS.items()}
    present = [kind for kind in kinds if kinds[kind]]
    if not present:
        raise DataError(
            "no data set of type 58 holds a frequency response, a power spectrum or a time record"
        )
    kind = present[0] if options.sheet is None else str(options.sheet)
    if kind not in present:
        raise DataError(f"there is no sheet '{kind}'; choose from {', '.join(present)}")
    for function in kinds[kind]:
        if len(function["data"]) < function["num_pts"]:
            raise DataError(f"the {kind} at {_dof(function, 'rsp')} is cut short")
        function.update({part: function[part][: function["num_pts"]] for part in ("x", "data")})  # padding
    if kind == "response":
        return _responses(kinds[kind])
    return _channels(kinds[kind], timed=kind == "time")


def _dof(function: _Function, end: str) -> str:
    """A node and a direction, such as 12+Z. `end` is "rsp" or "ref"."""
    direction = function[f"{end}_dir"]
    return f"{function[f'{end}_node']}{'+-'[direction < 0] * bool(direction)}{_DIRECTIONS[abs(direction)]}"


def _unit(function: _Function, axis: str) -> str:
    label = function[f"{axis}_axis_units_lab"].strip()
    return "" if label.upper() == "NONE" else label


def _responses(functions: list[_Function]) -> FrequencyResponse:
    """Outputs by inputs. A pair that is absent is missing, and one that recurs is a repeated measurement."""
    outputs, inputs = (list(dict.fromkeys(_dof(f, end) for f in functions)) for end in ("rsp", "ref"))
    blocks: dict[tuple[bytes, int], tuple[np.ndarray, np.ndarray]] = {}
    seen: Counter[tuple[bytes, int, int]] = Counter()
    units = {}
    for function in functions:
        name, unit = _dof(function, "rsp"), _unit(function, "abscissa") or "Hz"
        if not (hertz := hertz_in(unit)):
            raise DataError(f"the response at {name} is against {unit}, which is not a frequency")
        if not np.iscomplexobj(function["data"]):
            raise DataError(f"the response at {name} is real: it has no phase")
        f, row, column = function["x"] * hertz, outputs.index(name), inputs.index(_dof(function, "ref"))
        seen[f.tobytes(), row, column] += 1
        key = f.tobytes(), seen[f.tobytes(), row, column]
        if key not in blocks:
            blocks[key] = f, np.full((len(f), len(outputs), len(inputs)), np.nan, complex)
        blocks[key][1][:, row, column] = function["data"]
        if (above := _unit(function, "ordinate")) and (below := _unit(function, "orddenom")):
            units[name] = f"({above})/{below}" if "/" in above else f"{above}/{below}"
    f, H = map(np.concatenate, zip(*blocks.values()))
    response = FrequencyResponse(f, H, names=outputs, input_names=inputs)
    response.units, response.time_unit = units, "s"
    response.source = f"{len(functions)} responses; {len(f)} frequencies"
    return response


def _channels(functions: list[_Function], timed: bool) -> Table:
    """Spectra or time records, which must share their abscissa."""
    first = functions[0]
    if any(not np.array_equal(function["x"], first["x"]) for function in functions):
        raise DataError(f"the {'time records' if timed else 'spectra'} are not all at the same points")
    unit = _unit(first, "abscissa") or ("s" if timed else "Hz")
    table = Table([Column("time" if timed else "frequency", first["x"], unit=unit)])
    for function in functions:
        name, unit = _dof(function, "rsp"), _unit(function, "ordinate")
        if function["func_type"] == 9 and not any(word in unit.lower() for word in ("hz", "db")):
            unit = f"{unit or 1}/Hz"
        table.columns.append(Column(name, function["data"], unit=unit or "unstated" * (not timed)))
    channels = list(range(1, len(table.columns)))
    table.roles = {"y": channels} if timed else {"f": [0], "density": channels}
    if timed:  # type 13 is an excitation force
        forces = [k for k, function in enumerate(functions, 1) if function["ordinate_spec_data_type"] == 13]
        if 0 < len(forces) < len(functions):
            table.roles = {"u": forces, "y": [k for k in channels if k not in forces]}
    return table
