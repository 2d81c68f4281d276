"""Choose the poles and zeros of a noise-driven transfer function from its spectrum, by BIC."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from symgen.errors import DataError, FitError
from symgen.fit import Fit, fitted
from symgen.fitting.options import Options
from symgen.mdb import Record
from symgen.mdb.frequency import Spectrum
from symgen.selection.structures import Structure, model_of, table

AHEAD = 2  # orders beyond the best that are tried, as modes come in pairs of poles


def _trials(
    spectrum: Spectrum, most: int, options: Options
) -> tuple[dict[Structure, Fit], dict[Structure, Exception]]:
    """One kernel serves all the zeros of an order. They are removed for as long as a smaller model could win."""
    fits: dict[Structure, Fit] = {}
    errors: dict[Structure, Exception] = {}
    for poles in range(1, most + 1):
        kernel = model_of(Structure(poles, poles - 1, False, 0), False).kernel
        for zeros in range(poles - 1, -1, -1):
            structure = Structure(poles, zeros, False, 0)
            fixed = {f"c{k}": 0.0 for k in range(zeros + 1, poles)} | dict(options.fixed or {})
            try:
                fits[structure] = fit = fitted(kernel, spectrum, options._replace(fixed=fixed))
            except (FitError, DataError) as error:
                errors[structure] = error
                continue
            price = (fit.bic + 2 * fit.loglike) / fit.unknowns
            if fit.bic - zeros * price > min(other.bic for other in fits.values()) + 2:
                break
        if (
            poles
            >= min(fits, key=lambda each: fits[each].bic, default=Structure(1, 0, False, 0)).poles + AHEAD
        ):
            break
    return fits, errors


def _minimum_phase(params: Mapping[str, float], structure: Structure) -> dict[str, float]:
    """The coefficients with every root mirrored into the left half-plane, which a spectrum cannot tell."""
    result: dict[str, float] = {}
    for letter, count, leading in ("c", structure.zeros + 1, []), ("a", structure.poles, [1.0]):
        names = [f"{letter}{k}" for k in reversed(range(count))]
        given = np.trim_zeros(np.array(leading + [params[name] for name in names]), "f")
        roots = np.roots(given)
        mirrored = given[:1] * abs(np.atleast_1d(np.poly(-abs(roots.real) + 1j * roots.imag)))
        result |= dict.fromkeys(names, 0.0) | dict(zip(names[::-1], mirrored[::-1].tolist()))
    return result


def from_spectrum(spectrum: Spectrum, data: Spectrum | Sequence[Record], most: int, options: Options) -> Fit:
    """The best for the `spectrum` of `data` whose fit to those is determined; else the best that converges."""
    if spectrum.outputs > 1:
        raise DataError(
            f"without an input identify takes one output, but there are {spectrum.outputs}: choose one, or fit "
            "symgen.modal or a spec of your own"
        )
    fits, errors = _trials(
        spectrum, most, options if data is spectrum else options._replace(band=None, hold=None)
    )
    spare = None
    for best in sorted(fits, key=lambda structure: fits[structure].bic):
        model = model_of(best, False)
        start = _minimum_phase(fits[best].params, best)
        if data is spectrum:  # else its floor is that of another sampling interval
            start["R_d"] = fits[best].params["R_d"]
        try:
            fit = fitted(model.kernel, data, options._replace(start=start))
            found = replace(
                fit, candidates=table(fits, errors, best, fit if data is spectrum else fits[best])
            )
            if not fit.undetermined:
                return found
            spare, errors[best] = (
                spare or found,
                FitError(f"the data do not determine {', '.join(fit.undetermined)}"),
            )
        except FitError as error:
            errors[best] = error
        del fits[best]
    if spare:
        return spare
    raise next(iter(errors.values()))
