"""The fit of `TrimmedDensityRatio`: problem (8) on the features as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..data.arrays import Floats, Indices
from ..problem import Problem
from ..solution import Solution
from ..solvers.automatic import solve
from ..solvers.newton.solver import solve_newton
from ..solvers.subgradient.solver import solve_subgradient
from ..tables.samples import Samples
from .features.base import FeatureMap, Inputs
from .features.options import feature_map_for
from .fit import Fit
from .footprint import require_room_to_fit
from .ratios import PaperRatio
from .screening.fitting import holds_means
from .screening.screen import KEPT
from .settings import TrimmedSettings
from .terms.questions import Draw


def paper_problem(samples: Samples, settings: TrimmedSettings) -> tuple[Problem, FeatureMap]:
    """Return problem (8) on the samples' features, and their map."""
    kind, encoding, (p, q) = feature_map_for(settings.features), samples.encoding, samples.tables()
    require_room_to_fit(samples, kind, robust=False)
    x_p, x_q = (encoding.one_hot(x.values, dense=kind.degree != 1) for x in (p, q))
    features, f_p, f_q = kind.fit(Inputs(x_p, x_q, tuple(encoding.names), settings.features))
    problem = Problem(
        f_p,
        f_q,
        nu=settings.nu,
        penalty=settings.penalty,
        sample_weight=(p.weights, q.weights),
        constraints=settings.constraints,
        feature_names=features.names if encoding.named else None,
    )
    return problem, features


def fit_trimmed(samples: Samples, settings: TrimmedSettings) -> Fit:
    """Solve that problem. Its trimmed rows are the outliers."""
    solver = solver_named(settings.solver)
    problem, features = paper_problem(samples, settings)
    solution = solver(problem)
    ratio = PaperRatio.of(samples.encoding, features, solution)
    present = [weights > 0 for weights in samples.weights]
    scores = [solution.log_ratio(rows) for rows in (problem.numerator, problem.denominator)]
    log_ratios = samples.completed(scores, present, ratio)
    reasons = [np.full(len(x), KEPT) for x in samples.values]
    reasons[0][present[0]] = np.where(solution.trimmed, 0, KEPT)
    return paper_fit(samples, problem, solution, ratio, log_ratios, reasons)


def paper_fit(
    samples: Samples,
    problem: Problem,
    solution: Solution,
    ratio: PaperRatio,
    log_ratios: Sequence[Floats],
    reasons: Sequence[Indices],
) -> Fit:
    """Return the fit, with any misfit between the weighted denominator and the rows not trimmed."""
    threshold = min(solution.threshold, float(log_ratios[0].max()))
    effects, rows = solution.delta * problem.spread, (log_ratios, reasons, log_ratios[1])
    fit = Fit(samples, solution, ratio, problem.penalty, effects, *rows, threshold)
    kept = [weights > 0 for weights in fit.kept_weights]
    tables = samples.tables(kept)
    if not kept[0].any() or holds_means(*tables):
        return fit
    return replace(fit, misfit=Draw.of(samples, kept, tables).misfit(fit.log_ratios[1][kept[1]]))


def solver_named(name: object) -> Callable[[Problem], Solution]:
    if name == "reference":
        from ..solvers.reference.solver import solve_reference

        return solve_reference
    solvers = {"auto": solve, "newton": solve_newton, "subgradient": solve_subgradient}
    if not isinstance(name, str) or name not in solvers:
        raise ValueError(f"solver must be one of {[*solvers, 'reference']}, not {name!r}")
    return solvers[name]
