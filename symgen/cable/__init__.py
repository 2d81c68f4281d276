"""Twisted pairs, from recordings to a line's attenuation and a binder's precoder. All units are SI."""

from symgen.cable.binder import Binder, fit_binder, precoder, residual_crosstalk
from symgen.cable.excitation import multisine, white_noise
from symgen.cable.ladder import ladder
from symgen.cable.line import Cable, Elements, Section, standard
from symgen.cable.line_fit import fit_line
from symgen.cable.measured import Banded, MeasuredLine
from symgen.cable.section_fit import from_fit

__all__ = [
    "Banded",
    "Binder",
    "Cable",
    "Elements",
    "MeasuredLine",
    "Section",
    "fit_binder",
    "fit_line",
    "from_fit",
    "ladder",
    "multisine",
    "precoder",
    "residual_crosstalk",
    "standard",
    "white_noise",
]
