"""Stage 2: the derivation, by SymPy, from a spec to the exact discrete model."""
