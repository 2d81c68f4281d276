"""From an optimum to what a user may conclude: errors, ridges, intervals and diagnostics."""
