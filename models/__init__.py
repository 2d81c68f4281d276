"""The catalogue of model families, and a sample recording."""
