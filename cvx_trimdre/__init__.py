"""Trimmed density ratio estimation, with a proof of optimality for every answer."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import datasets, plots
from .certificate import certify
from .data.memory import ProblemTooLargeError
from .data.quadratic import QuadraticFeatures
from .errors import ConvergenceError, InfeasibleProblemError, OverlapWarning, UnboundedProblemError
from .penalties import L1, ElasticNet, GroupLasso, Penalty, SquaredL2
from .problem import Problem
from .solution import Solution
from .solvers.algorithm1 import solve_algorithm1
from .solvers.automatic import solve
from .solvers.newton.solver import solve_newton
from .solvers.path.solver import SolutionPath, solve_path
from .solvers.subgradient.solver import solve_subgradient

if TYPE_CHECKING:
    from .cross_validation import cross_validate_solvers
    from .estimators import RBFFeatures, RobustDensityRatio, TrimmedDensityRatio
    from .solvers.reference.model import build_model
    from .solvers.reference.solver import solve_reference

__version__ = "0.1.0"

__all__ = [
    "L1",
    "ConvergenceError",
    "ElasticNet",
    "GroupLasso",
    "InfeasibleProblemError",
    "OverlapWarning",
    "Penalty",
    "Problem",
    "ProblemTooLargeError",
    "QuadraticFeatures",
    "RBFFeatures",
    "RobustDensityRatio",
    "Solution",
    "SolutionPath",
    "SquaredL2",
    "TrimmedDensityRatio",
    "UnboundedProblemError",
    "build_model",
    "certify",
    "cross_validate_solvers",
    "datasets",
    "plots",
    "solve",
    "solve_algorithm1",
    "solve_newton",
    "solve_path",
    "solve_reference",
    "solve_subgradient",
]

#: These load CVXPY or scikit-learn, which takes a second, so they are imported on first use.
_ON_USE = {
    "RBFFeatures": ".estimators",
    "RobustDensityRatio": ".estimators",
    "TrimmedDensityRatio": ".estimators",
    "build_model": ".solvers.reference.model",
    "cross_validate_solvers": ".cross_validation",
    "solve_reference": ".solvers.reference.solver",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_USE[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
