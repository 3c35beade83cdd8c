"""The fit of a density ratio to encoded samples, and the record of it."""
