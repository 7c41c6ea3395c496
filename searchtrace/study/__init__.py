"""Studies: candidates are tried on cases, set against a baseline, and chosen among. `sweep` and `advise` are two."""
