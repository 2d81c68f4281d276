"""The online adaptive filter, whose parameters follow the samples as they arrive."""
