"""The objective of (9) from any model's scores, written on the array API standard."""

from __future__ import annotations

import math
from typing import Any

import array_api_compat
import numpy as np

from .data.foreign import is_on_device, is_traced
from .data.frames import row_labels
from .data.validation import check_nu, check_real_type, check_shape, check_table
from .data.weights import WeightPair, check_weights, check_weights_shape, split_pair

#: A running sum of weights has reached ν once it is within this many roundings of it. Otherwise
#: 0.07 of 100 rows could keep a sliver of the eighth, and with it some of an outlier's score.
ROUNDINGS = 4


def trimmed_loss(
    numerator_scores: Any,
    denominator_scores: Any,
    nu: float = 0.9,
    *,
    sample_weight: WeightPair | None = None,
) -> Any:
    """Return the objective P without its penalty, for the model ``log r(x) = s(x) − A``.

    With row weights a and b that each sum to 1, and ``A = log Σ_j b_j·exp(s(x_j))`` over the
    denominator's rows, that is::

        −min Σ_i w_i·(s(x_i) − A)    over 0 ≤ w ≤ a with Σw = ν

    It is computed in the scores' own library and on their device, so PyTorch and JAX differentiate
    and compile it. Its gradient is that of the paper's Algorithm 1. Rows that tie, as all do where
    a model starts at 0, keep equal shares of their weight.

    Parameters
    ----------
    numerator_scores, denominator_scores : arrays of shapes (n_p,) and (n_q,), or single columns
        The model's output s on each sample. On a device their values are not read, and NaN in
        them gives a loss of NaN. They may be CVXPY expressions, such as ``rows @ delta``.
    nu : float in (0, 1]
        The share of the numerator's weight that is **kept**. It is a constant to a compiler.
    sample_weight : pair of array-likes of shapes (n_p,) and (n_q,), optional
        As in `Problem`. Of weights on the scores' device, the host reads only whether they are
        valid. Under a compiler it cannot, and invalid ones give a loss of NaN.

    Returns
    -------
    array of shape (), or a CVXPY expression
        In the scores' precision, and at least in single precision. Lower is better. The
        expression is convex where the scores are affine.

    Raises
    ------
    ValueError, TypeError
        For bad input, as `Problem` does.
    """
    nu, (p_weights, q_weights) = check_nu(nu), split_pair(sample_weight)
    if any(type(x).__module__.startswith("cvxpy") for x in (numerator_scores, denominator_scores)):
        from .core.conic.writing import write_loss

        return write_loss(numerator_scores, denominator_scores, nu, (p_weights, q_weights))
    p = _checked_scores("numerator_scores", numerator_scores)
    q = _checked_scores("denominator_scores", denominator_scores)
    xp = array_api_compat.array_namespace(p)
    if array_api_compat.array_namespace(q) is not xp:
        raise ValueError(
            f"numerator_scores is a {type(p).__name__} and denominator_scores is a "
            f"{type(q).__name__}; give both in the same library's arrays"
        )
    dtype = xp.result_type(*(_precision(xp, scores) for scores in (p, q)))
    # NumPy's running sum adds one term at a time, which in single precision loses whole rows.
    working = xp.float64 if isinstance(p, np.ndarray) else dtype
    p, q = xp.astype(p, working, copy=False), xp.astype(q, working, copy=False)
    a = _checked_weights(xp, "the numerator", p_weights, p, row_labels(numerator_scores))
    b = _checked_weights(xp, "the denominator", q_weights, q, row_labels(denominator_scores))

    # A row of weight 0 is absent, even if its score is infinite.
    p, q = xp.where(a == 0, math.inf, p), xp.where(b == 0, -math.inf, q)
    # A compiler may compute the scores anew for each use, and round them differently. The slope of
    # max(q), which the scores equal to it share, would then be 0/0. A ceiling has no slope.
    top = xp.max(xp.ceil(q))
    log_normalizer = xp.log(xp.sum(b * xp.exp(q - top)) / xp.sum(b))
    w = a
    if nu < 1:
        order = xp.argsort(p, stable=False)
        p = xp.take(p, order)
        w = _keep_weights(xp, p, xp.take(a, order), nu)
    log_ratios = (p - top) - log_normalizer
    kept = xp.where((w == 0) & ~xp.isnan(p), 0.0, log_ratios)
    return xp.astype(-xp.sum(w * kept) / xp.sum(a), dtype, copy=False)


def _keep_weights(xp: Any, scores: Any, a: Any, nu: float) -> Any:
    """Return w for sorted scores, in the units of a. It has no slope in the scores."""
    first, end = _tied_ranks(xp, scores, a, nu)
    ranks = xp.arange(scores.shape[0], device=array_api_compat.device(scores))
    below = xp.where(ranks < first, a, 0.0)
    tied = xp.where((ranks >= first) & (ranks < end), a, 0.0)
    share = (nu * xp.sum(a) - xp.sum(below)) / xp.sum(tied)
    return below + tied * xp.clip(share, 0.0, 1.0)


def _tied_ranks(xp: Any, scores: Any, a: Any, nu: float) -> tuple[Any, Any]:
    """Return the range of sorted rows that tie with the one at which the weight reaches ν.

    It has that row even where a compiler's rounding leaves no score equal to the threshold.
    """
    running = xp.cumulative_sum(a)
    target = nu * (1 - ROUNDINGS * float(xp.finfo(a.dtype).eps)) * running[-1]
    is_short = running < target
    rank = xp.count_nonzero(is_short)
    threshold = xp.min(xp.where(is_short, math.inf, scores))
    first, end = xp.count_nonzero(scores < threshold), xp.count_nonzero(scores <= threshold)
    return xp.minimum(first, rank), xp.maximum(end, rank + 1)


def _checked_scores(name: str, scores: Any) -> Any:
    """Return a vector of real numbers. A network's single column of outputs counts as one."""
    if is_on_device(scores):
        scores = scores[:, None] if scores.ndim == 1 else scores
        check_shape(name, tuple(scores.shape))
        check_real_type(name, scores)
    else:
        scores = np.asarray(check_table(name, scores))
    if scores.shape[1] != 1:
        raise ValueError(
            f"{name} must be one-dimensional, not of shape {tuple(scores.shape)}; give one score "
            "per row, such as rows @ delta"
        )
    return scores[:, 0]


def _precision(xp: Any, scores: Any) -> Any:
    """Half precision cannot even count the rows, so it becomes single."""
    if xp.isdtype(scores.dtype, "real floating"):
        return xp.float64 if scores.dtype == xp.float64 else xp.float32
    defaults = xp.__array_namespace_info__().default_dtypes(device=array_api_compat.device(scores))
    return defaults["real floating"]


def _checked_weights(xp: Any, sample: str, weights: Any, scores: Any, labels: Any) -> Any:
    """Return weights like the scores, of which the largest is 1, so equal ones sum exactly."""
    if weights is None:
        return xp.ones_like(scores)
    n = scores.shape[0]
    if not (is_on_device(weights) and array_api_compat.array_namespace(weights) is xp):
        checked = check_weights(sample, weights, n, labels)
        device = array_api_compat.device(scores)
        return xp.asarray(checked / checked.max(), dtype=scores.dtype, device=device)
    check_weights_shape(sample, tuple(weights.shape), n)
    check_real_type(f"sample_weight for {sample}", weights)
    weights = xp.astype(weights, xp.result_type(_precision(xp, weights), scores.dtype), copy=False)
    largest = xp.max(weights)
    is_valid = xp.all(weights >= 0) & (largest > 0) & xp.isfinite(largest)
    if not is_traced(is_valid) and not is_valid:
        check_weights(sample, weights, n, None)  # This names the fault and its row.
    return xp.astype(xp.where(is_valid, weights / largest, math.nan), scores.dtype, copy=False)
