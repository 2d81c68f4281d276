"""Units as files state them: which are units of time, and how one converts to another."""

import re

PREFIXES = {"": 1.0, "G": 1e9, "M": 1e6, "k": 1e3, "K": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6}
PREFIXES |= {"n": 1e-9, "p": 1e-12, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9}
_LONG = {"min": 60.0, "minute": 60.0, "h": 3600.0, "hr": 3600.0, "hour": 3600.0, "d": 86400.0, "day": 86400.0}
_LONG |= {"week": 604800.0}
_HERTZ = {1.0: "Hz", 1e-3: "kHz", 1e-6: "MHz", 1e-9: "GHz"}
_PREFIXED = (
    "V",
    "A",
    "W",
    "Wh",
    "J",
    "N",
    "Nm",
    "Pa",
    "bar",
    "m",
    "g",
    "L",
    "l",
    "T",
    "Hz",
    "ohm",
    "Ω",
    "rad",
)


def seconds_in(unit: str) -> float | None:
    """The seconds in a unit of time, or None if it is not one."""
    unit = unit.strip().removesuffix(".")
    match = re.fullmatch(r"(.*?)(?i:s|secs?|seconds?)", unit)
    if match and (scale := PREFIXES.get(match[1].lower() if len(unit) > 3 else match[1], 2)) <= 1:
        return scale
    return _LONG.get(unit.lower().removesuffix("s"))


def _spelled(unit: str) -> str:
    unit = re.sub(r"(?i)(volt|amp|watt)(?:ere)?s?$", lambda word: word[1][0].upper(), unit.replace(" ", ""))
    unit = re.sub(r"(?i)ohms?$|\N{OHM SIGN}$", "Ω", unit)
    return re.sub(r"(?i)^(°|º|deg(rees?)?)(?=[CF]$)", "", unit).replace("μ", "µ")


def factor(unit: str, wanted: str) -> float | None:
    """What turns values in `unit` into values in `wanted`, if both are times or only an SI prefix parts them."""
    if (seconds := seconds_in(unit)) and (others := seconds_in(wanted)):
        return seconds / others
    unit, wanted = _spelled(unit), _spelled(wanted)
    prefixes = PREFIXES | {"c": 1e-2, "h": 1e2}
    for base in _PREFIXED:  # the prefix is on the first word, which must have no power: mm/s, but not mm^2
        a, b = (re.fullmatch(rf"(.?){base}(/.+)?", text) for text in (unit, wanted))
        if a and b and a[2] == b[2] and a[1] in prefixes and b[1] in prefixes:
            return prefixes[a[1]] / prefixes[b[1]]
    # The case of a first letter can be that of a prefix: mS and MS.
    return (
        1.0 if unit.lower() == wanted.lower() and (unit[:1] == wanted[:1] or unit[0] not in "mMpP") else None
    )


def hertz(time_unit: str) -> str:
    """The name of one cycle per unit of time."""
    return _HERTZ.get(seconds_in(time_unit) or 0, f"cycles per {time_unit or 'unit of time'}")


def restated(label: str, time_unit: str) -> str:
    """A spec's unit, with the data's unit of time for its seconds.

    One with other physical units stays: the s in V s/rad may be that of a measured speed.
    """
    words = set(re.findall(r"[^\W\d]+", label))
    if (
        not time_unit
        or seconds_in(time_unit) == 1
        or not (label == "rad/s" or words <= {"s", "Hz", "y", "u"})
    ):
        return label
    cycles = hertz(time_unit)
    names = {"s": time_unit, "Hz": cycles if label == "Hz" or " " not in cycles else f"({cycles})"}
    return re.sub(r"\b(s|Hz)\b", lambda word: names[word[0]], label)
