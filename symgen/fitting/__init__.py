"""The policy of a fit. `driver` shows it from top to bottom."""
