"""Trimmed density ratio estimation, with a proof of optimality for every answer."""

from __future__ import annotations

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

#: Each name is imported on first use, so that the command handles Ctrl-C before NumPy loads.
_ON_USE = {
    "ConvergenceError": ".errors",
    "ElasticNet": ".penalties",
    "GroupLasso": ".penalties",
    "InfeasibleProblemError": ".errors",
    "InsufficientDataError": ".inference",
    "L1": ".penalties",
    "Margins": ".tables.margins",
    "ModelFileError": ".estimators",
    "OverlapWarning": ".errors",
    "Penalty": ".penalties",
    "Plan": ".weighting.plan",
    "Problem": ".problem",
    "ProblemTooLargeError": ".data.memory",
    "QuadraticFeatures": ".data.matrices.quadratic",
    "RBFFeatures": ".estimators",
    "RobustDensityRatio": ".estimators",
    "Solution": ".solution",
    "SolutionPath": ".solvers.path.solver",
    "SquaredL2": ".penalties",
    "TrimmedDensityRatio": ".estimators",
    "UnboundedProblemError": ".errors",
    "build_model": ".solvers.reference.model",
    "certify": ".solvers.certification",
    "compare_networks": ".inference",
    "compare_samples": ".inference",
    "cross_validate_solvers": ".cross_validation",
    "estimate_effect": ".inference",
    "estimate_mean": ".inference",
    "load": ".estimators",
    "solve": ".solvers.automatic",
    "solve_algorithm1": ".solvers.algorithm1",
    "solve_newton": ".solvers.newton.solver",
    "solve_path": ".solvers.path.solver",
    "solve_reference": ".solvers.reference.solver",
    "solve_subgradient": ".solvers.subgradient.solver",
    "trimmed_loss": ".loss",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plots"):
        return import_module(f".{name}", __name__)
    if name not in _ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_USE[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
