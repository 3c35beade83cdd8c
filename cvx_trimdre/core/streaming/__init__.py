"""P and its dual for rows that are read a block at a time: tall arrays, and Dask's partitions.

A pass holds a few rows that matter, and folds all others into sums. Those make small weighted
problems: one that models P near the pass's δ, and one whose dual variables serve for all rows.
"""
