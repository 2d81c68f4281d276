"""What a vector of time stamps says about the sampling: even, even with samples dropped, or uneven."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError

_BLOCK = 1 << 15  # samples worked on at a time, so that temporaries stay in cache
_FEWEST_ROUNDED = 8  # fewer stamps than this can look rounded by chance
_SPARSEST_GRID = 4.5  # a grid finer than this fraction of the typical interval is only the clock's resolution
# Rounding to a quantum gives steps of two sizes, one quantum apart. Where the quantum grows with the
# stamps, as with significant digits, the step across the change widens that to 1.55.
_STEP_SPREAD = 1.6


class Clock(NamedTuple):
    """`times` (from the first sample) is None if even; `ticks` is None unless samples were dropped."""

    t0: float
    dt: float
    times: np.ndarray | None = None
    ticks: np.ndarray | None = None


def counts(stamps: np.ndarray) -> tuple[np.ndarray, float]:
    """The stamps as plain numbers, and how many of those make one unit of time (a second, for dates)."""
    kind = stamps.dtype.kind
    if kind not in "mM":
        return stamps, 1.0
    if np.datetime_data(stamps.dtype)[0] not in ("s", "ms", "us", "ns", "ps", "fs"):
        stamps = stamps.astype(f"{kind}8[s]")
    unit, multiple = np.datetime_data(stamps.dtype)
    per_second = float(np.timedelta64(1, "s") / np.timedelta64(multiple, unit))  # type: ignore[call-overload]
    return stamps.view(np.dtype(np.int64).newbyteorder(stamps.dtype.byteorder)), per_second


def analyse(stamps: np.ndarray, where: Callable[[int], str] = "t[{}]".format) -> Clock:
    """Check the stamps and classify them. `where` names a sample in messages."""
    if len(stamps) < 2:
        raise DataError("one time stamp gives no interval; a record needs at least two samples")
    raw, per_unit = counts(stamps)
    shortest, longest = _step_range(stamps, raw, where)
    span = float(_since(raw[-1:], raw[0])[0])
    if not 1e-300 < span < 1e300:
        raise DataError(f"time runs from {stamps[0]} to {stamps[-1]}, which gives no interval")
    t0 = float(raw[0]) / per_unit
    if _only_rounded(raw, None, span / (len(raw) - 1), longest - shortest):
        return Clock(t0, _tidy(span / (len(raw) - 1) / per_unit))

    times = _since(raw, raw[0])
    stride = (len(times) // _BLOCK) | 1
    steps = times[1::stride] - times[:-1:stride]
    steps = steps if shortest > 0 else np.append(steps[steps > 0], [] if steps.any() else [longest])
    steps.sort()
    dt = float(steps[len(steps) // 2] + steps[(len(steps) - 1) // 2]) / 2
    ticks = None
    if longest > 1.5 * shortest and dt < _SPARSEST_GRID * shortest and span < shortest * 2.0**50:
        singles = steps[: max(1, int(steps.searchsorted(1.5 * shortest, "right")))]
        ticks = _grid(raw, times, float(singles.sum()) / len(singles))
    if ticks is not None:
        dt = span / int(ticks[-1])
    if per_unit != 1:
        times /= per_unit
    return Clock(t0, _tidy(dt / per_unit), times, ticks)


def _tidy(dt: float) -> float:
    """The short decimal that dt is, but for the rounding of a division."""
    short = float(f"{dt:.12g}")
    return short if abs(short - dt) <= 2 * math.ulp(dt) else dt


def _blocks(length: int) -> Iterator[slice]:
    """Stretches that overlap by one sample, so that every step lies in exactly one."""
    return (slice(start, start + _BLOCK + 1) for start in range(0, length - 1, _BLOCK))


def _since(raw: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """raw - origin as float64. Integers are subtracted before they are rounded."""
    if raw.dtype.kind == "f":
        return np.subtract(raw, origin, dtype=np.float64)
    return np.subtract(raw, origin, dtype=np.int64, casting="unsafe", out=np.empty(len(raw)))


def _step_range(stamps: np.ndarray, raw: np.ndarray, where: Callable[[int], str]) -> tuple[float, float]:
    shortest, longest = math.inf, 0.0
    with np.errstate(invalid="ignore", over="ignore"):
        for block in _blocks(len(raw)):
            steps = _since(raw[block][1:], raw[block][:-1])
            low, high = float(steps.min()), float(steps.max())
            if not (low >= 0 and high < math.inf) or (raw is not stamps and np.isnat(stamps[block]).any()):
                raise _bad_time(stamps[block], block.start, where)
            shortest, longest = min(shortest, low), max(longest, high)
    return shortest, longest


def _bad_time(stamps: np.ndarray, start: int, where: Callable[[int], str]) -> DataError:
    finite = np.isfinite(stamps)
    if not finite.all():
        row = int(finite.argmin())
        return DataError(f"every sample needs a finite time, but {where(start + row)} is {stamps[row]}")
    backwards = stamps[1:] < stamps[:-1]
    if not backwards.any():
        return DataError("the times are too far apart to subtract; give them in a larger unit")
    row = int(backwards.argmax()) + 1
    return DataError(
        f"time must not go backwards, but {where(start + row)} is {stamps[row]} and "
        f"{where(start + row - 1)} is {stamps[row - 1]}; sort the record or split it there"
    )


def _grid(raw: np.ndarray, times: np.ndarray, step: float) -> np.ndarray | None:
    """Each sample's index on an even grid of about this step, or None if there is no such grid."""
    head = times[:9].tolist()
    if any(abs(math.remainder(b - a, step)) > step / 4 for a, b in zip(head, head[1:])):
        return None
    ticks = np.empty(len(times), np.int64)
    ticks[0] = 0
    for block in _blocks(len(times)):
        steps = times[block][1:] - times[block][:-1]
        steps *= 1 / step
        part = ticks[block]
        part[1:] = np.rint(steps, out=steps)
        part.cumsum(out=part)
    step = float(times[-1]) / max(1, int(ticks[-1]))
    low = high = 0.0
    for block in _blocks(len(times)):
        errors = ticks[block] * step
        errors -= times[block]
        errors = errors[1:] - errors[:-1]
        low, high = min(low, float(errors.min())), max(high, float(errors.max()))
        if high - low > step / 2:
            return None
    return ticks if _only_rounded(raw, ticks, step, high - low) else None


def _only_rounded(raw: np.ndarray, ticks: np.ndarray | None, dt: float, spread: float) -> bool:
    """Whether rounding explains stamps whose steps vary by `spread` about a grid of step `dt`."""
    if spread > dt / 2:
        return False
    floating = raw.dtype.kind == "f"
    largest = max(abs(float(raw[0])), abs(float(raw[-1]))) if floating else float(raw[-1]) - float(raw[0])
    noise = 8 * math.ulp(largest)
    if spread <= noise or (floating and raw.itemsize == 4 and spread <= 2**28 * noise):
        return True
    if len(raw) < _FEWEST_ROUNDED:
        return False
    sample = raw[:: -(len(raw) // 32 + 1)]
    values = (sample if floating else _since(sample, raw[0])).tolist()
    for base in (10.0, 2.0):
        quantum = base ** math.ceil(math.log((spread - noise / 2) / _STEP_SPREAD, base))
        if quantum <= dt / 2 and _multiples(values, quantum, base, largest):
            return _deviation(raw, ticks, dt) <= quantum + noise
    return False


def _multiples(values: list[float], quantum: float, base: float, largest: float) -> bool:
    """Whether the values have no more significant digits than `largest` has down to `quantum`."""
    top = math.floor(math.log(largest, base) + 1e-12)
    for value in filter(None, values):
        last_digit = quantum * base ** (math.floor(math.log(abs(value), base)) - top)
        if last_digit and abs(math.remainder(value, last_digit)) > 4 * math.ulp(value):
            return False
    return True


def _deviation(raw: np.ndarray, ticks: np.ndarray | None, dt: float) -> float:
    """The largest distance of a stamp from its place on the grid."""
    worst = 0.0
    for block in _blocks(len(raw)):
        errors = _since(raw[block], raw[0])
        errors -= dt * (np.arange(block.start, block.start + len(errors)) if ticks is None else ticks[block])
        worst = max(worst, float(np.abs(errors, out=errors).max()))
    return worst
