"""Delimited text as people and instruments save it, from files and from pipes."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from symgen.errors import DataError
from symgen.mdb import read, stream, text

VOLTS = [1.5, -2.25, 1234.5, 4.0, 0.125, 6.5]
ROWS = "".join(f"{k / 2},{v}\n" for k, v in enumerate(VOLTS))
CLEAN = "time,volts\n" + ROWS
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
COLUMN = "".join(f"{v}\n" for v in VOLTS)


def stamped(form):
    return "".join(f"{form.format(k / 2)},{v}\n" for k, v in enumerate(VOLTS))


SAME = {
    "clean": CLEAN,
    "no header": ROWS,
    "crlf and bom": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bom and no header": "\ufeff" + ROWS,
    "cr": CLEAN.replace("\n", "\r").rstrip(),
    "double spaced": "dt=0.5\r\r\n" + COLUMN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "Time (s)  Volts (V)\n-----  -----\n" + ROWS.replace(",", "   ").replace("\n", "\n  "),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "thousands": GERMAN.replace("1234", "1.234"),
    "quoted": '"time","volts"\n' + stamped('"{}"').replace("1234.5", '"1,234.5"'),
    "trailing separators": CLEAN.replace("\n", ",\n") + ",,\n\n",
    "title and units": "Run 7, bench 2\nGain,2.5\n\ntime,volts\ns,V\n" + ROWS,
    "count line": "6\n" + ROWS,
    "comments": "# time,volts\n" + ROWS.replace("1.0,", "# paused, 3 s\n\n,\n1.0,") + "End of data\n",
    "totals": CLEAN + "Total,1244.375\n",
    "text and constant columns": "time,volts,state,gain\n" + ROWS.replace("\n", ",all ok,2\n"),
    "pandas index": ",time,volts\n" + "".join(f"{k},{row}\n" for k, row in enumerate(ROWS.split())),
    "pandas numbered header": "0,1\n" + ROWS,
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "rate in header": "# Sample rate: 0.002 kHz\nvolts\n" + COLUMN,
    "interval in header": "Sample Interval (ms),500\nvolts\n" + COLUMN,
    "interval below its name": "X,CH1,Start,Increment,\nSequence,Volt,-1e0,5e-1\n"
    + "".join(f"{k},{v},\n" for k, v in enumerate(VOLTS)),
    "iso": "when,volts\n" + stamped("2024-02-29T10:00:0{}Z"),
    "iso with zone": stamped("2024-02-29 10:00:0{}+05:30"),
    "date and time columns": "Date,Time,volts\n" + stamped("29/02/2024,10:00:0{}"),
    "date and time with spaces": "time volts\n" + stamped("2024-02-29 10:00:0{}").replace(",", " "),
    "time of day": stamped("10:00:0{}"),
    "epoch": "timestamp,volts\n" + stamped("170000000{}"),
}


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "run.csv").write_bytes(content.encode(options.get("encoding", "utf-8")))
        return read(tmp_path / "run.csv", **options)

    return load


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Also send the file down the route that large files take."""
    if request.param == "large":
        monkeypatch.setattr(text, "POLARS_BYTES", 0)
        monkeypatch.setattr(text, "_BATCH_LINES", 2)


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_result(load, form, any_size):
    record = load(SAME[form])
    assert (record.y[:, 0].tolist(), record.dt, record.even) == (VOLTS, 0.5, True)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        (COLUMN, {}, "give the interval dt"),
        ("t,a,b\n0,1,2\n1,2,1\n", {}, "1 't', 2 'a', 3 'b'"),
        (CLEAN, {"y": "volt"}, "did you mean 'volts'"),
        (CLEAN, {"y": 0}, "no column '0'"),
        (CLEAN, {"y": 2, "u": "volts"}, "twice"),
        (CLEAN, {"t_from": 9}, "runs from 0 to 2.5"),
        (CLEAN.replace("1.0,", "\n0.2,"), {}, "backwards, but the time at line 5"),
        (CLEAN.replace("2.0,", "0.2,"), {}, "backwards, but the time at line 6"),
        (CLEAN.replace("0.0,1.5", "0.0,about 1.5"), {}, "line 2, column 'volts', is 'about 1.5'"),
        (ROWS.replace("0.0,1.5", "0.0,1.5x"), {"y": 2}, "line 1, column 2, is '1.5x'"),
        ("a,b\n(1.5),(2.5)\n" + ROWS, {"y": 2, "dt": 1}, "line 2"),
        (CLEAN.replace("4.0", "inf"), {}, "inf at line 5"),
        (CLEAN.replace("1234", "1,234"), {}, "line 4 has 3 cells"),
        ("a,b,c\n0,OVER,OVER\n1,2,3\n2,3,1\n", {"y": 2, "dt": 1}, "line 2, column 'b', is 'OVER'"),
        ("T (C),P\n20.1,3\n20.2,4\n20.3,2\n", {"y": "P"}, "give the interval dt"),
        (CLEAN + CLEAN, {}, "line 8 is not data"),
        ("0 1 2\n1 2 3\n2 4\n3 4 5\n", {"y": 2}, "line 3 has only 2"),
        ("1\n2\n\n4\n", {"dt": 1}, "line 3 is blank"),
        ("t\ty\n0\t1,234\n1\t2,345\n", {}, "decimals or thousands"),
        ("volts\n1,5\n2,25\n", {"dt": 1}, "one number or two"),
        ("t,y\n01/02/2024,1\n01/03/2024,2\n", {}, "day or the month"),
        ("t,y\n2024-01-01,1\n2024-01-02,1\n2024-13-45,2\n", {}, "line 4"),
        (CLEAN.encode("utf-16").decode("latin-1"), {}, "UTF-16"),
    ],
)
def test_faults_name_the_cause(load, content, options, cause, any_size):
    with pytest.raises(DataError, match=cause):
        load(content, **options)


def test_options_settle_what_is_ambiguous(load):
    assert load("volts\n1,5\n2,25\n", dt=1, decimal=",").y[:, 0].tolist() == [1.5, 2.25]
    assert load("t\ty\n0\t1,234\n1\t2,345\n", decimal=".").y[:, 0].tolist() == [1234, 2345]
    assert load("t,y\n01/02/2024,1\n01/03/2024,2\n", date_format="%m/%d/%Y").dt == 86400
    assert load(CLEAN, encoding="utf-16").y[:, 0].tolist() == VOLTS
    assert len(load("9,9\n" + CLEAN, skip=1)) == 6
    assert_array_equal(load("1\n2\n\n4\n", dt=1, missing="").y[:, 0], [1, 2, np.nan, 4])


def test_missing_values(load, any_size):
    record = load("t,y\n0,\n1,2\n2,NA\n3,-99.0\n4,ERR\n5,7\n", missing=["-99", "ERR"])
    assert_array_equal(record.y[:, 0], [np.nan, 2, np.nan, np.nan, np.nan, 7])
    assert "4 missing" in record.source
    assert_array_equal(load('y\n""\n1\n""\n3\n', dt=1).y[:, 0], [np.nan, 1, np.nan, 3])
    assert_array_equal(load("0,1\n1,2,4\n2,3,5\n", y=3, t=1).y[:, 0], [np.nan, 4, 5])
    rates = load("t,a,b\n0,1,\n1,2,5\n2,3,\n3,4,6\n4,5,\n", y=["a", "b"])
    assert_array_equal(rates.y[:, 1], [np.nan, 5, np.nan, 6, np.nan])


def test_names_win_over_numbers(load):
    record = load("x-axis,1,2\nsecond,Volt,A\n0,5,7\n1e-9,6,9\n2e-9,4,8\n", u="1", y="3")
    assert (record.u[0, 0], record.y[0, 0], record.units) == (5, 7, {"1": "Volt", "2": "A"})
    assert record.source == (
        "run.csv: output column '2'; input column '1'; 3 rows; interval 1e-09 second from column 'x-axis'"
    )


def test_a_fault_in_an_unused_column_does_no_harm(load):
    assert load("t,a,b\n0,1,2\n1,3,oops\n2,4,5\n", y="A").y[:, 0].tolist() == [1, 3, 4]


def test_spans(load):
    assert load(CLEAN, t_from="0.5", t_to=1.5).t.tolist() == [0.5, 1, 1.5]
    assert load(COLUMN, dt=0.1, t_from=0.1, t_to=0.3).y[:, 0].tolist() == VOLTS[1:4]
    assert load(SAME["iso"], t_from="2024-02-29 10:00:02").y[:, 0].tolist() == VOLTS[4:]


def test_nanosecond_epochs_keep_every_digit(load, any_size):
    record = load("time,y\n" + "".join(f"{1_700_000_000_000_000_001 + k},{k}\n" for k in (0, 3, 10)))
    assert record.times.tolist() == [0, 3, 10]


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return super().read1(3)


@pytest.mark.parametrize("form", ["crlf and bom", "no header", "cr", "decimal commas", "totals", "iso"])
def test_a_stream_yields_rows_as_they_arrive(form):
    chunks = list(stream([2], Trickle(SAME[form].encode())))
    assert np.vstack([chunk.values for chunk in chunks])[:, 0].tolist() == VOLTS
    assert len(chunks) >= 3


def test_a_stream_names_a_bad_line():
    assert next(stream(file=io.BytesIO(CLEAN.encode()))).names == ("time", "volts")
    with pytest.raises(DataError, match="line 7"):
        list(stream(file=Trickle(CLEAN.replace("6.5", "6.x").encode())))
