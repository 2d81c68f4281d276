"""The automatic start: a black-box estimate mapped onto the parameters, then further starts if needed."""
