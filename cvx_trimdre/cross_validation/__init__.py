"""Check solvers against each other. This is not k-fold validation: no rows are held out."""

from .checks import cross_validate_solvers
from .report import CrossValidationReport, SolverResult

__all__ = ["CrossValidationReport", "SolverResult", "cross_validate_solvers"]
