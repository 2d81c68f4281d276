"""Stage 4: compile the generated C, cache it and load it. A warm cache needs neither SymPy nor Jinja."""
