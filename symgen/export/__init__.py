"""From a fit to C that runs without Python."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symgen.inference.estimate import Estimate


def export(
    estimate: "Estimate", folder: str | os.PathLike[str], *, name: str | None = None,
    precision: str = "double", dt: float | None = None, tracker: bool = False, force: bool = False,
    **tracking: Any,
) -> list[Path]:  # fmt: skip
    """Write the fitted Kalman filter as NAME.h and NAME.c, with a self-test and a Makefile.

    `name` defaults to the model's, `precision` is "double" or "float", and `dt` may differ from the fit's
    interval. `tracker` adds the online adaptive filter, whose options (`forgetting` and the rest) may follow.
    Files that an export did not write are replaced only with `force`. Returns the paths that it wrote.
    """
    from symgen.export.package import write_package

    return write_package(estimate, Path(folder).expanduser(), name, precision, dt, tracker, tracking, force)
