"""The catalogue of model families, and a sample recording."""

from pathlib import Path

FOLDER = Path(__file__).parent
