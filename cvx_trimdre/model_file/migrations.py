"""From the content of an older model file to that of today's version."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..data.arrays import Floats
from ..tables.encoding import Encoding
from .codec import decode, encode

PENALTY_TYPES = {
    "l1": "L1",
    "ridge": "SquaredL2",
    "elastic-net": "ElasticNet",
    "group-lasso": "GroupLasso",
}
#: Version 1 did not centre linear features that outnumbered the columns this many times over.
UNCENTRED_WIDTH = 20


def from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """Return the same model in version 2."""
    is_robust = {"RobustDensityRatio": True, "TrimmedDensityRatio": False}[old["estimator"]]
    parameters, solution = old["parameters"], dict(old["solution"])
    encoding = {"columns": old["columns"], "named": old["named"]}
    features = _features(old["features"], decode(encoding, Encoding).names, is_robust)
    delta, centre = solution.pop("delta"), solution.pop("centre")
    centred_log_normalizer = solution.pop("centred_log_normalizer")
    if is_robust:
        low, high = old["log_ratio_range"]
        ratio = {
            "type": "ScreenedRatio",
            "design": _design(old, encoding, features),
            "log_normalizer": solution["log_normalizer"],
            "low": low,
            "high": high,
        }
    else:
        ratio = {
            "type": "PaperRatio",
            "encoding": encoding,
            "features": features,
            "centre": centre,
            "log_normalizer": centred_log_normalizer,
        }
    settings = {
        "type": "RobustSettings" if is_robust else "TrimmedSettings",
        "penalty": _penalty(parameters["penalty"]),
    }
    if is_robust:
        settings["progress"] = bool(parameters["progress"])
    return {
        "settings": parameters | settings,
        "ratio": ratio | {"delta": delta},
        "penalty": _penalty(old["fitted_penalty"] if is_robust else parameters["penalty"]),
        "threshold": old["threshold"],
        "optimum": solution,
        "summary": old["summary"],
    }


def from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """Return the same model in version 3. Its one set of coefficients serves for all."""
    ratio = dict(old["ratio"])
    if ratio["type"] == "ScreenedRatio":
        effects = decode(ratio["delta"], Floats)
        if (linear_part := decode(ratio.pop("linear_part", None), Floats | None)) is not None:
            effects += np.pad(linear_part, (0, len(ratio["design"]["terms"])))
        ratio |= {"effects": encode(effects, Floats), "design": _design_3(ratio["design"])}
    return old | {"ratio": ratio, "optimum": old["optimum"] | {"delta": ratio["delta"]}}


def _design_3(old: dict[str, Any]) -> dict[str, Any]:
    design, columns = _renamed(old, "imputation", "fills"), old["encoding"]["columns"]
    design["fills"] = {key: x for key, x in design["fills"].items() if key != "related"}
    if (imputation := design.pop("completion", None)) is not None:
        offsets = [0.0] * len(imputation["mean"])
        design["imputation"] = _renamed(imputation, "hidden", "inputs") | {"offsets": offsets}
    for factor in (x for term in design.get("terms", ()) for x in term["factors"]):
        column = columns[factor["column"]]
        level = column["levels"][int(factor["knots"][1])] if column["levels"] else None
        factor.update(label=column["label"], level=level)
    return design


#: The step from each version to the next, from version 1 on.
MIGRATIONS = (from_version_1, from_version_2)


def _penalty(old: Any) -> Any:
    if not isinstance(old, dict):
        return old
    return _renamed(old | {"kind": PENALTY_TYPES[old["kind"]]}, "kind", "type")


def _features(old: dict[str, Any], inputs: list[str], is_robust: bool) -> dict[str, Any]:
    quadratic = "Quadratic" if is_robust else "Products"
    types = {"linear": "Linear", "quadratic": quadratic, "rbf": "Kernels", "transformer": "Kernels"}
    features = {"type": types[old["kind"]], "inputs": inputs, "units": old["units"]}
    return features | dict(old["kernels"] or {})


def _design(old: dict[str, Any], encoding: Any, features: dict[str, Any]) -> dict[str, Any]:
    screen, centre = old["screen"], old["centre"]
    is_wide = len(features["inputs"]) > UNCENTRED_WIDTH * len(old["columns"])
    rules = {
        "regions": [_region(x) for x in screen["regions"]],
        "levels": [[x["column"], x["positions"]] for x in screen["levels"]],
    }
    return {
        "encoding": encoding,
        "screen": screen | rules,
        "subgroups": [x | {"region": _region(x["region"])} for x in old["subgroups"]],
        "features": features,
        "imputation": old["imputation"],
        "centre": [0.0] * len(centre) if is_wide and features["type"] == "Linear" else centre,
        "scale": old["scale"],
    }


def _region(old: dict[str, Any] | None) -> dict[str, Any] | None:
    return None if old is None else _renamed(old, "tail", "is_tail")


def _renamed(record: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if key == old else key: value for key, value in record.items()}
