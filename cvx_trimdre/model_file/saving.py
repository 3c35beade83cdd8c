"""From a fitted estimator to the plain values of its file. `loading` is the way back.

Every key is spelled out, here and there, so that renaming a class or a field changes no file.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np

from ..penalties import L1, ElasticNet, GroupLasso, SquaredL2
from ..solution import LogRatio, Solution
from ..tables.columns import Column
from ..weighting.features.maps import FeatureMap
from ..weighting.features.rbf import RBFFeatures
from ..weighting.screening.fences import Region
from ..weighting.screening.screen import Screen
from ..weighting.screening.subgroups import Subgroup

#: Each penalty's name in the file, its class, and its arguments beside `lam`.
PENALTIES: dict[str, tuple[type, tuple[str, ...]]] = {
    "l1": (L1, ("weights", "radius")),
    "ridge": (SquaredL2, ()),
    "elastic-net": (ElasticNet, ("l1_ratio",)),
    "group-lasso": (GroupLasso, ("groups",)),
}
ESTIMATORS = ("RobustDensityRatio", "TrimmedDensityRatio")


def describe_model(model: Any) -> dict[str, Any]:
    """Return all that a fitted estimator's predictions and summary need, as JSON's own types."""
    name = type(model).__name__
    if name not in ESTIMATORS:
        raise _is_code(f"the subclass {name}", f"fit one of {', '.join(ESTIMATORS)}")
    content = {
        "estimator": name,
        "parameters": _parameters(model.get_params(deep=False)),
        "named": model._encoding.named,
        "columns": [_column(column) for column in model._encoding.columns],
        "threshold": model.threshold_,
        "solution": _solution(model.solution_),
        "summary": model.summary().to_dict(),
    }
    if name == "RobustDensityRatio":
        content |= _robust_parts(model)
    else:
        content["features"] = _features(model._features)
    return dict(_plain(content))


def _is_code(what: str, alternative: str) -> ValueError:
    return ValueError(
        f"{what} is code, which a model file never holds; {alternative}, "
        "or store the model with pickle and load only files that you trust"
    )


def _parameters(given: dict[str, Any]) -> dict[str, Any]:
    parameters = dict(given)
    if parameters.pop("constraints", None) is not None:
        raise _is_code("the function in `constraints`", "fit without it")
    parameters["penalty"] = _penalty(given["penalty"])
    if not isinstance(features := given["features"], str):
        _check_transformer(features)
        parameters["features"] = _rbf_parameters(features)
    if "random_state" in given:
        parameters["random_state"] = _seed(given["random_state"])
    if given["numerator_label"] is not None:
        parameters["numerator_label"] = _label(given["numerator_label"])
    return parameters


def _seed(random_state: Any) -> Any:
    """Keep a number. A generator's state has moved on since the fit, and would not repeat it."""
    return random_state if isinstance(random_state, Integral) else None


def _penalty(penalty: Any) -> Any:
    if penalty is None or isinstance(penalty, str):
        return penalty
    for name, (kind, arguments) in PENALTIES.items():
        if type(penalty) is kind:
            return {"kind": name, **{x: getattr(penalty, x) for x in ("lam", *arguments)}}
    raise _is_code(
        f"the penalty {type(penalty).__name__}", "use L1, SquaredL2, ElasticNet or GroupLasso"
    )


def _check_transformer(transformer: Any) -> None:
    if type(transformer) is not RBFFeatures:
        raise _is_code(
            f"the transformer {type(transformer).__name__}",
            "transform the columns yourself and fit with features='linear'",
        )


def _rbf_parameters(rbf: RBFFeatures) -> dict[str, Any]:
    seed = _seed(rbf.random_state)
    return {"max_centers": rbf.max_centers, "bandwidth": rbf.bandwidth, "random_state": seed}


def _label(label: Hashable) -> Any:
    if isinstance(label, tuple):
        return [_label(part) for part in label]
    if _is_plain(label):
        return label
    raise ValueError(
        f"the label {label!r} is a {type(label).__name__}, which a model file cannot hold; "
        "use text or numbers as labels, as with frame.rename(columns=str)"
    )


def _is_plain(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    return isinstance(value, str | int | np.integer | np.bool_)


def _column(column: Column) -> dict[str, Any]:
    """Levels such as intervals become their text, by which a column finds them too."""
    levels = [level if _is_plain(level) else str(level) for level in column.levels]
    return {"label": _label(column.label), "kind": column.kind, "levels": levels}


def _solution(solution: Solution) -> dict[str, Any]:
    log_ratio = solution._log_ratio
    assert isinstance(log_ratio, LogRatio)
    return {
        "delta": solution.delta,
        "log_normalizer": solution.log_normalizer,
        "centre": log_ratio.centre,
        "centred_log_normalizer": log_ratio.log_normalizer,
        "threshold": solution.threshold,
        "objective": solution.objective,
        "lower_bound": solution.lower_bound,
        "dual_residual": solution.dual_residual,
        "converged": solution.converged,
        "solver": solution.solver,
        "lam": solution.lam,
    }


def _features(features: FeatureMap) -> dict[str, Any]:
    rbf, kernels = features.transformer, None
    if rbf is not None:
        _check_transformer(rbf)
        kernels = {"centers": rbf.centers_, "bandwidth": rbf.bandwidth_}
    return {
        "kind": features.kind,
        "names": features.names,
        "units": features.units,
        "kernels": kernels,
    }


def _robust_parts(model: Any) -> dict[str, Any]:
    ratio = model._ratio
    design, imputation = ratio.design, ratio.design.imputation
    return {
        "fitted_penalty": _penalty(model.penalty_),
        "features": _features(design.features),
        "screen": _screen(design.screen),
        "subgroups": [_subgroup(subgroup) for subgroup in design.subgroups],
        "imputation": {
            "means": imputation.means,
            "covariance": imputation.covariance,
            "donors": imputation.donors,
        },
        "centre": design.centre,
        "scale": design.scale,
        "log_ratio_range": [ratio.low, ratio.high],
    }


def _screen(screen: Screen) -> dict[str, Any]:
    return {
        "low": screen.low,
        "high": screen.high,
        "regions": [_region(region) for region in screen.regions],
        "levels": [{"column": j, "positions": positions} for j, positions in screen.levels],
        "scattered": screen.scattered,
        "limits": [
            {"columns": x.columns, "centre": x.centre, "axes": x.axes, "limit": x.limit}
            for x in screen.limits
        ],
    }


def _region(region: Region) -> dict[str, Any]:
    return {"column": region.column, "low": region.low, "high": region.high, "tail": region.is_tail}


def _subgroup(subgroup: Subgroup) -> dict[str, Any]:
    return {
        "name": subgroup.name,
        "region": None if subgroup.region is None else _region(subgroup.region),
        "missing": subgroup.missing,
        "slopes": [
            {"column": x.column, "low": x.low, "high": x.high, "centre": x.centre}
            for x in subgroup.slopes
        ],
    }


def _plain(value: Any) -> Any:
    """Convert arrays and tuples to lists, and the floats that JSON lacks to "inf" and the like."""
    if isinstance(value, np.ndarray) and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value
