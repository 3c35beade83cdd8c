"""Trimmed density ratio estimation, with a proof of optimality for every answer."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, plots
    from .cross_validation import cross_validate_solvers
    from .data.matrices.quadratic import QuadraticFeatures
    from .data.memory import ProblemTooLargeError
    from .errors import (
        ConvergenceError,
        InfeasibleProblemError,
        OverlapWarning,
        UnboundedProblemError,
    )
    from .estimators import (
        ModelFileError,
        RBFFeatures,
        RobustDensityRatio,
        TrimmedDensityRatio,
        load,
    )
    from .inference import (
        InsufficientDataError,
        compare_networks,
        compare_samples,
        estimate_effect,
        estimate_mean,
    )
    from .loss import trimmed_loss
    from .penalties import L1, ElasticNet, GroupLasso, Penalty, SquaredL2
    from .problem import Problem
    from .solution import Solution
    from .solvers.algorithm1 import solve_algorithm1
    from .solvers.automatic import solve
    from .solvers.certification import certify
    from .solvers.newton.solver import solve_newton
    from .solvers.path.solver import SolutionPath, solve_path
    from .solvers.reference.model import build_model
    from .solvers.reference.solver import solve_reference
    from .solvers.subgradient.solver import solve_subgradient
    from .tables.margins import Margins
    from .weighting.plan import Plan

__version__ = "0.4.0"

__all__ = [
    "L1",
    "ConvergenceError",
    "ElasticNet",
    "GroupLasso",
    "InfeasibleProblemError",
    "InsufficientDataError",
    "Margins",
    "ModelFileError",
    "OverlapWarning",
    "Penalty",
    "Plan",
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
    "compare_networks",
    "compare_samples",
    "cross_validate_solvers",
    "datasets",
    "estimate_effect",
    "estimate_mean",
    "load",
    "plots",
    "solve",
    "solve_algorithm1",
    "solve_newton",
    "solve_path",
    "solve_reference",
    "solve_subgradient",
    "trimmed_loss",
]


@cache
def _homes() -> dict[str, str]:
    """Return each public name's module, as the imports above give it to type checkers."""
    import ast

    nodes = ast.walk(ast.parse(__loader__.get_source(__name__)))  # type: ignore[name-defined]
    imports = (x for x in nodes if isinstance(x, ast.ImportFrom) and x.level)
    return {alias.name: x.module or "" for x in imports for alias in x.names}


def __getattr__(name: str) -> Any:
    """Import each name on first use, so that the command handles Ctrl-C before NumPy loads."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not (home := _homes()[name]):
        return import_module(f".{name}", __name__)
    return getattr(import_module(f".{home}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
