"""Which rows are outliers, and which far values are subgroups.

A far region that both samples have is a subgroup, with terms of its own in the log ratio. Only one
that the other sample lacks is set aside. A region goes from both samples alike, which changes
their ratio elsewhere only by a constant.
"""
