"""Stage 1: what the user wrote, parsed and checked. Nothing here imports SymPy."""
