"""The general transfer functions that identify chooses among, and its table of them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from symgen.model import Model, tf


class Structure(NamedTuple):
    poles: int
    zeros: int
    delay: bool
    disturbance: int  # the order of the noise filter; 0 for none


@lru_cache(maxsize=128)
def model_of(structure: Structure, measured: bool) -> Model:
    poles, zeros, delay, disturbance = structure
    return tf(poles=poles, zeros=zeros, input=measured, delay=delay, disturbance=disturbance or None)


def table(
    trials: Mapping[Structure, Any], errors: Mapping[Structure, Exception], chosen: Structure, fit: Any
) -> tuple[dict[str, Any], ...]:
    """Each trial has a `loglike` and a `bic`. `fit` takes the place of the chosen one."""
    rows = []
    for structure in sorted({*trials, *errors}):
        found = fit if structure == chosen else trials.get(structure)
        rows.append(
            structure._asdict()
            | {"loglike": found and float(found.loglike), "bic": found and float(found.bic)}
            | {"chosen": structure == chosen, "error": None if found else str(errors[structure])}
        )
    return tuple(rows)
