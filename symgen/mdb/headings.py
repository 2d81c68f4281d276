"""What the headings of analysers and potentiostats say: a column's part in frequency data, and its unit."""

import math
import re
from typing import NamedTuple

from symgen.mdb.table import Column
from symgen.mdb.units import PREFIXES

_FREQUENCY = r"freq|freqs|fr[eé]quenc(?:y|ies|e|ia)|frequenz"
_ANGULAR = r"w|ω|omega|angular"
_ROLES = {  # the first that matches holds: 'phase noise density' is a density
    "density": r"psd|asd|density|pxx|sxx|onoise|inoise",
    "phase": r"phase|phi|φ|ϕ|phz|ph|pha|angle|ang|arg|theta|θ|lag",
    "imag": r"im|imag|imaginary|reactance",
    "real": r"re|real|resistance",
    "magnitude": r"mag|magn|magnitude|mod|modulus|abs|gain|amplitude|ampl?|spl|impedance",
}
_ERROR = r"std|stdev|sigma|err|error|uncertainty|coherence|unwrapped|fit|fitted"
_DECIBELS = r"db(?:[muµμ]?[vw]?|fs|spl|c|r)|decibels?"
_DEGREES = r"deg|degs|degrees?|°"
_RADIANS = r"rad|rads|radians?"
_OHMS = r"[mk]?(?:ohms?|ω)"
_LINEAR = rf"{_OHMS}|lin|linear|abs|ratio|mod|modulus|[mk]?(?:v|pa)|volts?|vpp|vrms"
_FILLER = rf"{_DECIBELS}|{_DEGREES}|{_RADIANS}|{_OHMS}|lin|linear|part|of|in|minus|neg|log|shift"
_SPELLED = {"kilo": 1e3, "mega": 1e6, "giga": 1e9, "g": 1e9}
_ROOT = r"(?i)sqrt|√|rt ?hz|root|hz\W{0,4}(?:0?\.5|1/2|½)"
_PER = r"(?i)(?:/|per[ _])\W*(?:sqrt|rt|root)?\W*(.?hz|rad/s)|[ *·(](.?hz)\W{0,3}[-⁻]|(?:sqrt|rt)_?(hz)"


class Heading(NamedTuple):
    """`role` is an option of `read`, or "". `signal` is what is left once the role and the units are gone."""

    role: str
    signal: str
    negated: bool


def text_of(column: Column) -> str:
    """The heading with its unit, which may have stood in a row of its own."""
    apart = column.unit and column.name == column.heading
    return f"{column.heading} ({column.unit})" if apart else column.heading


def _words(text: str) -> list[str]:
    text = re.sub(
        r"(?<=[a-z]{2})(?=[A-Z])", " ", re.sub(r"(?i)\bd[ _]b\b", "dB", text)
    )  # phaseDeg, but not dB or kHz
    text = re.sub(r"(?i)\b([zyh])(re|real|im|imag|mod|mag|phz|phase)\b", r"\1 \2", text)
    text = re.sub(r"(?i)\b(re|im)([zyh])\b", r"\1 \2", text)
    text = re.sub(r"""(?i)\b([zyhεg])\s?(?:''|"|″|’’|′′|``)(?:\(b\))?""", r"\1 imag ", text)
    text = re.sub(r"(?i)\b([zyhεg])\s?['′’`](?:\(a\))?", r"\1 real ", text)
    text = re.sub(r"\|([^|]+)\|", r" \1 abs ", text)
    return re.findall(r"°|[^\W_]+", re.sub("[º\ufffd]", "°", text).lower())  # Latin-1's ° is not UTF-8


def _says(words: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)


def parse(column: Column) -> Heading:
    text = text_of(column)
    words = _words(text)
    role = next((role for role, pattern in _ROLES.items() if _says(words, pattern)), "")
    if re.search(_PER, text) and role in ("", "magnitude", "phase"):
        role = "density"
    elif not role:
        role = "phase" if _says(words, _DEGREES) and "c" not in words else ""
        role = role or "magnitude" * _says(words, _DECIBELS)
    bare = re.sub(r"[(\[](\w+/[\w/^²]+|[mkµu]?V(pp|rms)?|X|-)[)\]]", "", text)
    left = [word for word in _words(bare) if not re.fullmatch("|".join([*_ROLES.values(), _FILLER]), word)]
    negated = bool(re.search(r"(?i)^\W*?[-−–]|^minus|^neg|[(\[][-−–][^\W\d]", text)) != ("lag" in words)
    return Heading("" if _says(words, _ERROR) else role, " ".join(left), negated)


def claim_to_frequency(column: Column) -> int:
    """2 if the heading says that it is a frequency, 1 if it only may (f is also a force), and else 0."""
    if column.kind != "number" or not re.search(r"(?i)fr[eé]q|hz|omega|^[fwω](?![a-z])", text_of(column)):
        return 0
    words = _words(text_of(column))
    if re.search(_PER, text_of(column)) and not _says(words[:1], f"f|{_FREQUENCY}"):
        return 0
    if _says(words, f"{_FREQUENCY}|[kmg]?hz"):
        rate = re.search(r"(?i)\d ?k?hz", column.name)  # as in 'pressure at 100 Hz'
        return 0 if rate or _says(words, "response|time|timestamp|elapsed|t") else 2
    if _says(words[:1], f"f|{_ANGULAR}"):
        return 2 if _says(words, _RADIANS) else int(len(words) == 1)
    return 0


def hertz_in(unit: str) -> float | None:
    """The Hz in a unit of frequency, or None if it is not one, or is the ambiguous 'mhz'."""
    unit = unit.strip()
    if re.fullmatch(r"(?i)rad(ian)?s?[ /_·*]*(per[ _])?s(ec(ond)?)?(\^?-1|⁻¹)?", unit):
        return 1 / math.tau
    if unit.lower() in ("rpm", "cpm"):
        return 1 / 60
    match = re.fullmatch(r"(.*?)[ _]?(?i:hz|hertz|cps)|1/s", unit)
    if not match or re.fullmatch("m.?hz", unit):
        return None
    prefix = match[1] or ""
    return (PREFIXES | _SPELLED).get(prefix.lower() if len(prefix) > 1 else prefix)


def frequency_unit(column: Column) -> str:
    """The unit that a heading states, as in 'f (kHz)', 'freq/Hz' or 'f_GHz', or "" if it states none."""
    if column.unit:
        return column.unit
    if stated := re.match(rf"(?i)(?:f|{_FREQUENCY})\W*/(.+)", column.name):
        return stated[1]
    prefix = r"(?:(?<![a-zA-Z])(?:[a-eg-zA-EG-Zµμ]|(?i:kilo|mega|giga|milli))[ _]?|[kMG])?"
    found = re.search(rf"{prefix}(?i:hz|hertz)|(?i:(?<![a-z])(?:rad.*|[rc]pm))", column.name)
    return found[0] if found else ""


def is_logarithm(column: Column) -> bool:
    return _says(_words(column.heading), "log|log10|lg|ln")


def is_angular(column: Column) -> bool:
    return _says(_words(column.name), _ANGULAR)


def magnitude_unit(text: str) -> str:
    """'dB', 'linear', or "" if the text leaves it open."""
    words = _words(text)
    if _says(words, _DECIBELS):
        return "dB"
    if _says(words, "log|log10|lg|ln|np|squared"):
        return ""
    return "linear" if _says(words, _LINEAR) or re.search(r"[(\[]([^()]+/.+|[xX])[)\]]", text) else ""


def phase_unit(text: str) -> str:
    """'deg', 'rad', or "" if the text leaves it open."""
    words = _words(text)
    return "deg" if _says(words, f"{_DEGREES}|phz") else "rad" if _says(words, _RADIANS) else ""


def density_unit(text: str) -> tuple[str, float | None]:
    """'dB', 'amplitude', 'power' or "", and the Hz in the bandwidth that it is per, if that is stated."""
    words, per = _words(text), re.search(_PER, text)
    width = hertz_in(next(filter(None, per.groups()))) if per else None
    if _says(words, _DECIBELS):
        return "dB", width
    if re.search(_ROOT, text) or (not per and _says(words, "asd|amplitude|onoise|inoise")):
        return "amplitude", width
    return "power" if per or _says(words, "psd|power|pxx|sxx") else "", width


def value_unit(column: Column) -> str:
    """The physical unit of a real part or a magnitude. In 'Re(Z)/Ohm' it is not what the brackets hold."""
    if ohms := re.search(r"(?<![a-zA-Z])[mkKM]?(?:(?i:ohm)|[ΩΩ])(?=s?\W*$)", text_of(column)):
        return ohms[0]
    return "" if column.heading.startswith(f"{column.name}(") and "/" not in column.unit else column.unit
