"""From a model file back to a fitted estimator. Only values are read, and nothing is run."""

from __future__ import annotations

from collections.abc import Hashable
from os import PathLike
from typing import Any

import numpy as np

from ..data.arrays import Floats
from ..model_file.envelope import damaged, read_model_file
from ..model_file.saving import PENALTIES
from ..solution import LogRatio, Solution
from ..tables.columns import KINDS, Column
from ..tables.encoding import Encoding
from ..weighting.design import Design
from ..weighting.diagnostics.summary import Summary
from ..weighting.features.maps import FeatureMap
from ..weighting.features.rbf import RBFFeatures
from ..weighting.imputation import Imputation
from ..weighting.screening.fences import Region
from ..weighting.screening.screen import Limit, Screen
from ..weighting.screening.subgroups import Slope, Subgroup
from .robust import Ratio, RobustDensityRatio
from .trimmed import TrimmedDensityRatio


def load(path: str | PathLike[str]) -> RobustDensityRatio | TrimmedDensityRatio:
    """Read a model that an estimator's `save` wrote.

    Its predictions, coefficients and summary are those of the model that was saved. It has no
    figure for each fitted row, such as `denominator_weights_`, and those of `solution_` are empty.

    Parameters
    ----------
    path : str or path-like

    Raises
    ------
    ModelFileError
        If the file is not a saved model, is damaged, or is of a newer version of the format.
    """
    content = read_model_file(path)
    try:
        return _model(content)
    except KeyError as error:
        raise damaged(path, f"it lacks {error}") from None
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise damaged(path, f"its parts do not fit together ({error})") from None


def _model(content: Any) -> RobustDensityRatio | TrimmedDensityRatio:
    encoding = Encoding(tuple(map(_column, content["columns"])), bool(content["named"]))
    features = _features(content["features"], encoding)
    solution = _solution(content["solution"])
    parameters = _parameters(content["parameters"])
    row = np.zeros((1, len(encoding.columns)))  # Its log ratio tries every array's shape.
    model: RobustDensityRatio | TrimmedDensityRatio
    if content["estimator"] == "RobustDensityRatio":
        model = RobustDensityRatio(**parameters)
        design = _design(content, encoding, features)
        low, high = map(float, content["log_ratio_range"])
        model._ratio = Ratio(design, solution.delta, solution.log_normalizer, low, high)
        model.penalty_ = _penalty(content["fitted_penalty"])
        design.screen.reasons(row)
        model._ratio(row)
    elif content["estimator"] == "TrimmedDensityRatio":
        model = TrimmedDensityRatio(**parameters)
        model._features = features
        solution.log_ratio(features(encoding.one_hot(row, dense=True)))
    else:
        raise ValueError(f"there is no estimator {content['estimator']!r}")
    model._describe(encoding, features, Summary.from_dict(content["summary"]))
    model.solution_, model.threshold_ = solution, float(content["threshold"])
    return model


def _floats(values: Any) -> Floats:
    return np.array(values, dtype=float)


def _parameters(saved: dict[str, Any]) -> dict[str, Any]:
    features = saved["features"]
    return saved | {
        "penalty": _penalty(saved["penalty"]),
        "features": features if isinstance(features, str) else RBFFeatures(**features),
        "numerator_label": _label(saved["numerator_label"]),
    }


def _penalty(saved: Any) -> Any:
    if saved is None or saved == "auto":
        return saved
    kind, arguments = PENALTIES[saved["kind"]]
    return kind(saved["lam"], **{name: saved[name] for name in arguments})


def _label(saved: Any) -> Hashable:
    return tuple(map(_label, saved)) if isinstance(saved, list) else saved


def _column(saved: dict[str, Any]) -> Column:
    if saved["kind"] not in (*KINDS.values(), "category"):
        raise ValueError(f"there is no kind of column {saved['kind']!r}")
    return Column(_label(saved["label"]), saved["kind"], tuple(saved["levels"]))


def _solution(saved: dict[str, Any]) -> Solution:
    delta, no_rows = _floats(saved["delta"]), np.zeros(0)
    log_ratio = LogRatio(delta, float(saved["centred_log_normalizer"]), _floats(saved["centre"]))
    return Solution(
        delta=delta,
        threshold=float(saved["threshold"]),
        slack=no_rows,
        keep_weights=no_rows,
        probabilities=no_rows,
        trimmed=no_rows.astype(bool),
        log_normalizer=float(saved["log_normalizer"]),
        objective=float(saved["objective"]),
        lower_bound=float(saved["lower_bound"]),
        dual_residual=float(saved["dual_residual"]),
        converged=bool(saved["converged"]),
        solver=str(saved["solver"]),
        lam=float(saved["lam"]),
        _log_ratio=log_ratio,
    )


def _features(saved: dict[str, Any], encoding: Encoding) -> FeatureMap:
    units, rbf = None, None
    if saved["units"] is not None:
        units = _floats(saved["units"][0]), _floats(saved["units"][1])
    if (kernels := saved["kernels"]) is not None:
        rbf = RBFFeatures()
        rbf.centers_, rbf.bandwidth_ = _floats(kernels["centers"]), float(kernels["bandwidth"])
        rbf.feature_names_in_ = np.array(encoding.names, dtype=object)
        rbf.n_features_in_ = len(encoding.names)
    return FeatureMap(saved["kind"], encoding.names, list(saved["names"]), units, rbf)


def _design(content: dict[str, Any], encoding: Encoding, features: FeatureMap) -> Design:
    saved = content["imputation"]
    covariance, donors = (
        None if saved[name] is None else _floats(saved[name]) for name in ("covariance", "donors")
    )
    return Design(
        encoding,
        _screen(content["screen"]),
        tuple(map(_subgroup, content["subgroups"])),
        features,
        Imputation(_floats(saved["means"]), covariance, donors),
        _floats(content["centre"]),
        _floats(content["scale"]),
    )


def _screen(saved: dict[str, Any]) -> Screen:
    return Screen(
        low=_floats(saved["low"]),
        high=_floats(saved["high"]),
        regions=tuple(map(_region, saved["regions"])),
        levels=tuple((int(x["column"]), _floats(x["positions"])) for x in saved["levels"]),
        scattered=tuple(map(int, saved["scattered"])),
        limits=tuple(map(_limit, saved["limits"])),
    )


def _limit(saved: dict[str, Any]) -> Limit:
    columns = np.array(saved["columns"], dtype=np.intp)
    return Limit(columns, _floats(saved["centre"]), _floats(saved["axes"]), float(saved["limit"]))


def _region(saved: dict[str, Any]) -> Region:
    low, high = float(saved["low"]), float(saved["high"])
    return Region(int(saved["column"]), low, high, bool(saved["tail"]))


def _subgroup(saved: dict[str, Any]) -> Subgroup:
    region = None if saved["region"] is None else _region(saved["region"])
    slopes = tuple(
        Slope(int(x["column"]), float(x["low"]), float(x["high"]), float(x["centre"]))
        for x in saved["slopes"]
    )
    return Subgroup(str(saved["name"]), region, saved["missing"], slopes)
