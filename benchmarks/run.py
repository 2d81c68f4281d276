"""Print symgen beside its peers, as Markdown tables. Run it on a quiet machine.

pip install ".[test]" -r benchmarks/requirements.txt
python benchmarks/run.py [TABLE ...] [--seed N]
"""

import argparse

import peers  # noqa: F401  (first: it limits the libraries to one thread)

# isort: split
import fits
import scale
import surface

TABLES = {
    "guided": lambda a: fits.hand_written(a.seed, a.systems),
    "unguided": lambda a: fits.hand_written(a.seed, a.systems, guided=False),
    "short": lambda a: fits.many_short(a.seed),
    "packages": lambda a: fits.packages(a.seed, a.limit),
    "long": lambda a: scale.against_a_sum(a.seed),
    "threads": lambda a: scale.threads(a.seed),
    "mapped": lambda a: scale.mapped_file(a.seed),
    "cold": lambda a: surface.cold(),
    "calls": lambda a: surface.calls(a.seed),
    "commands": lambda a: surface.commands(a.seed),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--systems", type=int, default=9, help="random systems for each row")
    parser.add_argument("--limit", type=float, default=30, help="seconds that one package may take")
    arguments = parser.parse_args()
    for table in arguments.tables or TABLES:
        TABLES[table](arguments)
