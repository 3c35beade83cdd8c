"""Test an implementation of your own in one line: ``assert_solves(my_solver)``."""

from .assertions import assert_solves
from .problems import standard_problems

__all__ = ["assert_solves", "standard_problems"]
