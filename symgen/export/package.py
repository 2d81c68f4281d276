"""Everything that an export writes."""

from pathlib import Path
from typing import Any

from symgen.codegen.render import mark, render
from symgen.errors import SpecError, suggest
from symgen.export.filter_files import filter_files
from symgen.export.folder import c_name, check, is_foreign, is_ours, write
from symgen.export.subject import Subject
from symgen.export.tracker_files import tracker_files
from symgen.inference.estimate import Estimate
from symgen.mdb.record import interval
from symgen.online.settings import OPTIONS

PRECISIONS = ("double", "float")
_TRACKING = ("forgetting", *OPTIONS)


def _makefile(folder: Path, files: dict[str, str]) -> dict[str, str]:
    """Its checks include those of earlier exports. Beside a user's own makefile it is named symgen.mk."""
    earlier = [path.name for path in folder.glob("*_check.c") if is_ours(path, "export")]
    stems = sorted(
        {name.removesuffix("_check.c") for name in [*earlier, *files] if name.endswith("_check.c")}
    )
    programs = {
        stem: "-std=gnu99" if stem.endswith("_tracker") else "-std=c99 -pedantic"
        for stem in stems
        if stem.isascii() and stem.isidentifier()
    }
    taken = any(is_foreign(folder / name, "export") for name in ("Makefile", "makefile", "GNUmakefile"))
    text = render("export/Makefile.j2", programs=programs, mark=mark("export"))
    return {"symgen.mk" if taken else "Makefile": text}


def write_package(
    fit: Estimate, folder: Path, name: Any, precision: Any, dt: Any, tracker: bool, tracking: dict[str, Any],
    force: bool,
) -> list[Path]:  # fmt: skip
    for option in tracking:
        if option not in _TRACKING:
            known = ("name", "precision", "dt", "tracker", "force", *_TRACKING)
            raise SpecError(f"unknown option {option!r}; {suggest(option, known)}")
    tracking = {option: value for option, value in tracking.items() if value is not None}
    if tracking and not tracker:
        raise SpecError(f"the option {next(iter(tracking))} belongs to the tracker, which was not asked for")
    if precision not in PRECISIONS:
        raise SpecError(f"unknown precision {precision!r}; {suggest(precision, PRECISIONS)}")
    if not isinstance(name, str | None):
        raise SpecError(f"the name must be text, not {name!r}")
    name = c_name(name or fit.spec.name)
    check(folder, [f"{name}.h", f"{name}.c"], "export", force)
    subject = Subject(fit, name, interval(fit.interval_for("the export", dt)))
    files = filter_files(subject, precision) | (tracker_files(subject, tracking) if tracker else {})
    return write(folder, files | _makefile(folder, files), "export", force)
