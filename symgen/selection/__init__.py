"""Choose a model's structure from the data."""

from typing import Any

from symgen.errors import SpecError
from symgen.fit import Fit
from symgen.fitting.frequency import check_options
from symgen.fitting.options import checked
from symgen.lti.measured import measured
from symgen.mdb.frequency import FrequencyResponse, Spectrum, bands
from symgen.model import as_data
from symgen.selection.records import from_records
from symgen.selection.responses import from_band, from_response
from symgen.selection.spectra import from_spectrum
from symgen.spec.inline import whole

USUAL_POLES, MOST_POLES = 10, 20  # of a model with a compiled kernel


def identify(
    y: Any, u: Any = None, t: Any = None, dt: Any = None, yerr: Any = None,
    *, max_poles: int | None = None, max_disturbance: int = 3, **options: Any,
) -> Fit:  # fmt: skip
    """Fit the transfer function whose structure has the lowest BIC, by maximum likelihood.

    The data and options are as for `Model.fit`, except `start`. The fit's `candidates` has a row for each
    structure that was tried.

    A whole record in time has one output and at most one input. With an input, a delay and a noise filter of
    up to `max_disturbance` poles are considered too. A spectrum, or a band with no input, has one output.

    A frequency response, or a band of a record with inputs, may have any numbers of outputs and inputs. The
    model is a sum of partial fractions with common poles, and where needed a delay and terms from 1/s^2 to s^2.
    `max_poles` is then 100 by default, and otherwise 10.
    """
    data, settings = as_data(y, u, t, dt, yerr), checked(options)
    if settings.start:
        raise SpecError("identify takes no start, as the parameters depend on the orders that it chooses")
    disturbance = whole(max_disturbance, "max_disturbance", 0, MOST_POLES)
    sweep: FrequencyResponse | Spectrum | None = None
    if isinstance(data, FrequencyResponse | Spectrum):
        check_options(data, settings)
        sweep = data
    elif settings.band or settings.hold == "bandlimited":
        check_options(
            sweep := measured(data, bands(settings.band), settings.hold), settings._replace(hold=None)
        )
    if isinstance(data, FrequencyResponse):
        return from_response(data.within(settings.band), max_poles, settings)
    if isinstance(sweep, FrequencyResponse) and not isinstance(data, Spectrum):
        return from_band(data, sweep, max_poles, settings)
    poles = whole(USUAL_POLES if max_poles is None else max_poles, "max_poles", 1, MOST_POLES)
    if isinstance(data, Spectrum) or sweep is not None:
        return from_spectrum(sweep or data, data, poles, settings)  # type: ignore[arg-type]
    return from_records(data, (poles, disturbance), options)
