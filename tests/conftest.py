import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"

for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(name, "1")
os.environ.setdefault("SYMGEN_CACHE", str(ROOT / ".symgen_cache"))
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and real recordings, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("no reference data beside the repository")
    return SHARED
