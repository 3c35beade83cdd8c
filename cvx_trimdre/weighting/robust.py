"""The fit of `RobustDensityRatio`: screen the rows, and balance the rest."""

from __future__ import annotations

import numpy as np

from ..core.sample import softmax
from ..data.arrays import Floats
from ..data.validation import check_nu
from ..problem import Problem
from ..solvers.automatic import solve
from ..tables.samples import Samples
from .design import Design
from .diagnostics.overlap import MAX_UNCOVERED
from .features.options import feature_map_for
from .fit import Fit
from .footprint import require_room_to_fit
from .influence import Influence
from .ratios import ScreenedRatio
from .ridge import cross_validated_ridge, default_ridge, would_overfit
from .screening.fitting import find_screen
from .screening.screen import KEPT
from .settings import RobustSettings


def fit_robust(samples: Samples, settings: RobustSettings) -> Fit:
    """Set the outliers aside, and solve (8) on the other rows with no trimming."""
    nu, encoding, penalty = check_nu(settings.nu), samples.encoding, settings.penalty
    if isinstance(penalty, str) and penalty != "auto":
        raise ValueError(f"penalty must be 'auto', None or a penalty, not {penalty!r}")
    if samples.exact and settings.features not in ("auto", "linear"):
        raise ValueError("Margins hold only shares and means, so the features must be linear")
    require_room_to_fit(samples, feature_map_for(settings.features, robust=True), robust=True)
    screen = find_screen(encoding, *samples.tables(), nu)
    reasons = [screen.reasons(x) for x in samples.values]
    kept = [(why == KEPT) & (w > 0) for why, w in zip(reasons, samples.weights, strict=True)]
    p, q = samples.tables(kept)
    seed = settings.random_state
    design, f_p, f_q = Design.fit(encoding, screen, p, q, settings.features, seed)

    held_out, few_rows = None, would_overfit(p, q, f_p.shape[1])
    if isinstance(penalty, str):
        penalty = default_ridge(p, q)
        if design.features.degree != 1 and few_rows:
            penalty, held_out = cross_validated_ridge(p, q, f_p, f_q, seed)
    problem = Problem(
        f_p,
        f_q,
        nu=1,
        penalty=design.extended(penalty),
        sample_weight=(p.weights, q.weights),
        feature_names=design.names,
    )
    solution = solve(problem, progress=settings.progress)

    scores = [f @ solution.delta - solution.log_normalizer for f in (f_p, f_q)]
    separated = p.weights @ (scores[0] > scores[1].max()) > MAX_UNCOVERED
    if separated and few_rows and held_out is None:  # The fit may have separated by chance.
        held_out = cross_validated_ridge(p, q, f_p, f_q, seed)[1]
    low, high = _range(scores, p.n_rows + q.n_rows)
    ratio = ScreenedRatio(design, solution.delta, solution.log_normalizer, low, high)
    log_ratios = samples.completed([x.clip(None, high) for x in scores], kept, ratio)
    influence = Influence.of((p, q), (f_p, f_q), softmax(scores[1], q.weights)[0], penalty)
    effects = solution.delta
    return Fit(samples, solution, ratio, penalty, effects, log_ratios, reasons, held_out, influence)


def _range(scores: list[Floats], n_rows: float) -> tuple[float, float]:
    """Return the range of the fitted log ratios, but none that so many rows could not show."""
    p, q = scores
    high = min(max(p.max(), q.max()), q.max() + np.log(n_rows))
    return float(min(p.min(), q.min())), float(high)
