"""Solvers of problem (8). Each one ends in the same certificate."""
