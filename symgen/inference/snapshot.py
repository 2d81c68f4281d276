"""A fit's own copy of its data, so that what it reports cannot change when the caller's arrays do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError
from symgen.kernel.runs import Runs, Span
from symgen.mdb import Record

WHOLE = 1 << 17  # output values, up to which all is copied
HEAD = 100_000  # values from the start of the runs of a longer record
LATER = 36_000  # and from the rest of them, in WINDOWS places
WINDOWS = 6
FEWEST = 2000  # rows of a run, if it has that many


class Excerpt(NamedTuple):
    """Rows of a run from `first` on. For the first `lead` of its time, it supplies only its inputs."""

    run: int
    first: int
    record: Record
    lead: float


class Snapshot(NamedTuple):
    """`sums` is None if the excerpts are the whole records, and otherwise tells whether those have changed."""

    excerpts: Sequence[Excerpt]
    sums: object = None

    def records(self, given: Sequence[Record]) -> Sequence[Record]:
        """The records as they were fitted. `given` are the caller's."""
        if self.sums is None:
            return [excerpt.record for excerpt in self.excerpts]
        if _sums(Runs(given)) != self.sums:
            raise DataError(
                "the arrays that were fitted have been overwritten since: pass the record as data="
            )
        return given


def _sums(runs: Runs) -> object:
    return runs.means, runs.variances, runs.input_sums


def detached(record: Record) -> Record:
    """The same samples, in memory that no caller has."""
    if vars(record).get("_detached") is record.y:
        return record
    result = object.__new__(Record)
    vars(result).update(vars(record), units=dict(record.units))
    for name in ("y", "u", "times"):
        if (array := getattr(record, name)) is not None:
            setattr(result, name, np.array(array))
    if (errors := record.yerr) is not None:
        result.yerr = np.broadcast_to(np.array(errors if errors.strides[0] else errors[:1]), errors.shape)
    vars(result)["_detached"] = result.y
    return result


def windows(span: Span, count: int, size: int, loudest: int = -1) -> list[Span]:
    """A window in each of `count` equal parts of a span, from its start to its end. One holds the row `loudest`."""
    if count * size >= span.rows:
        return [span]
    result = []
    for k in range(count):
        low, high = (span.first + span.rows * end // count for end in (k, k + 1))
        first = (
            loudest - size // 2
            if low <= loudest < high
            else low + (high - low - size) * k // max(count - 1, 1)
        )
        first = max(min(first, high - size), low)
        result.append(Span(span.run, first, first + size))
    return result


def whole(records: Sequence[Record], lead: float) -> Snapshot:
    return Snapshot([Excerpt(run, 0, detached(record), lead) for run, record in enumerate(records)])


def take(runs: Runs, lead: float, delay: float, loudest: tuple[int, int]) -> Snapshot:
    """All of short records. Of long ones the heads, windows spread over the rest, and the loudest innovations."""
    records, outputs = runs.records, runs.records[0].outputs
    if sum(map(len, records)) * outputs <= WHOLE:
        return whole(records, lead)
    head = max(HEAD // outputs // len(records), FEWEST)
    step = -(-sum(min(span.rows, head) for span in runs.spans) * outputs // (HEAD + LATER))
    excerpts = []
    for span in (span for span in runs.spans if span.run % step == 0 or span.run == loudest[0]):
        record, rest = records[span.run], span._replace(first=span.first + head)
        excerpts.append(Excerpt(span.run, 0, detached(record[: rest.first]), lead))
        row = span.first + loudest[1] if span.run == loudest[0] else -1
        count, size = max(WINDOWS // len(records), 1), max(head * LATER // HEAD // WINDOWS, 256)
        for _, first, last in windows(rest, count, size, row) if rest.rows > 0 else ():
            earliest = max(first - 2 - int(delay / record.dt), 0)
            if record.times is not None:
                earliest = max(int(np.searchsorted(record.times, record.times[first] - delay)) - 1, 0)
            part = detached(record[earliest:last])
            skipped = (first - earliest) * part.dt if part.times is None else part.times[first - earliest]
            excerpts.append(Excerpt(span.run, earliest, part, float(skipped)))
    return Snapshot(excerpts, _sums(runs))
