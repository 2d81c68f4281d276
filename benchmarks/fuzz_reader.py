"""Fuzz the text reader: every file must give a Record or a SymgenError, and no warning.

Needs atheris. Run `python benchmarks/fuzz_reader.py -max_total_time=600`; other arguments go to libFuzzer.
An input's first byte chooses the options, and the rest is the file.
"""

import io
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["symgen"]):
    from symgen import mdb
    from symgen.errors import SymgenError

    read, stream = mdb.read, mdb.stream

OPTIONS = [
    {},
    {"dt": 0.1},
    {"y": 2},
    {"y": 1, "dt": 1},
    {"t": 1, "y": 2, "yerr": 3, "missing": [-99, "ERR", ""]},
    {"y": [2, 3], "t_from": 1, "t_to": "3"},
    {"u": "a", "decimal": ","},
    {"skip": 1, "date_format": "%d/%m/%Y", "t_from": "2024-01-02"},
]
SEEDS = [
    "time,a,b\n" + "".join(f"{k / 7:.3f},{k % 3}.5,1e-{k}\n" for k in range(12) if k != 5),
    "# dt = 2 ms\n# a b\n 1.0 2.0\n 3.0 nan\n\n 4.0 -99\nend\n",
    "Title\r\nZeit;a;b\r\ns;V;V\r\n0,0;1.234,5;\r\n0,5;2,5;ERR\r\n1,0;;3\r\nTotal;1;2\r\n",
    'date,"a (V)"\n2024-01-01T00:00:00Z,1\n2024-01-02T00:00:00+01:00,"1,234.5"\n2024-01-03,3\n',
    "Date\tTime\ta\n01/01/2024\t12:00:00\t1\n13/01/2024\t12:00:01.5\t2\n",
    "CH1,CH2,Start,Increment,\nVolt,Volt,-3.9e-03,2.0e-05\n-1.9,-3.6,\n-2.0,-3.5,\n",
    ",0,1\n0,1700000000000000001,1.0\n1,1700000000000000002,2.0\n",
    "a\n1\n\n2\n",
]


def main() -> None:
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:
        path, corpus = Path(folder, "input.csv"), Path(folder, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(SEEDS):
            for choice in range(len(OPTIONS) + 1):
                (corpus / f"{number}-{choice}").write_bytes(bytes([choice]) + seed.encode())

        def attempt(data: bytes) -> None:
            choice = data[0] % (len(OPTIONS) + 1) if data else 0
            with suppress(SymgenError):
                if choice == len(OPTIONS):
                    list(stream(file=io.BytesIO(data[1:])))
                    return
                path.write_bytes(data[1:])
                record = read(path, **OPTIONS[choice])
                assert len(record) == len(record.t) > 0 and 0 < record.dt < float("inf")

        atheris.Setup([sys.argv[0], str(corpus), "-max_len=600", "-timeout=10", *sys.argv[1:]], attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
