"""Linear time-invariant systems and series: roots, responses, spectra and their estimates."""
