"""Stage 5: estimation. It takes a kernel and records, and imports neither SymPy nor Jinja."""
