"""Where the tests find the repository and the real recordings, which are not part of it."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
