import os

import pytest
from places import ROOT, SHARED

for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(name, "1")
os.environ.setdefault("SYMGEN_CACHE", str(ROOT / ".symgen_cache"))
os.environ.setdefault("MPLBACKEND", "Agg")

NO_RECORDINGS = "no real recordings beside the repository"
EXPECTED_SKIPS = (NO_RECORDINGS, "needs the cross tools")


@pytest.fixture(scope="session")
def shared():
    """The folder whose `data` holds the real recordings."""
    if not (SHARED / "data").is_dir():
        pytest.skip(NO_RECORDINGS)
    return SHARED


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips", action="store_true", help="fail on any skip but for real recordings or cross tools"
    )


def judged(report, config):
    if report.skipped and config.getoption("--strict-skips") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if not any(expected in reason for expected in EXPECTED_SKIPS):
            report.outcome, report.longrepr = "failed", f"This skip is not expected. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return judged((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return judged((yield), collector.config)
