"""Steps, bends and products of the columns: one dictionary of them, and the search in it."""
