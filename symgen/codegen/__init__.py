"""Stage 3: from the derivation to C source. Everything here is a pure function."""
