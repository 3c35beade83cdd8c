"""The only rules for what a cell means, what kind a column is, and how a table is encoded."""
