"""The effect of job training in LaLonde's data, under the weights of several estimators."""

from __future__ import annotations

import densratio
import numpy as np
import pandas as pd
from causaldata import cps_mixtape, nsw_mixtape
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from cvx_trimdre import RobustDensityRatio, TrimmedDensityRatio

COLUMNS = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]


def load(corrupt: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the trainees, the first `corrupt` of them with earnings of 99999, and the survey."""
    trainees = nsw_mixtape.load_pandas().data.query("treat == 1").reset_index(drop=True)
    trainees.loc[trainees.index < corrupt, ["re74", "re75"]] = 99999
    return trainees, cps_mixtape.load_pandas().data


def experimental_effect() -> float:
    """Return the difference in 1978 earnings between the randomised groups."""
    means = nsw_mixtape.load_pandas().data.groupby("treat").re78.mean()
    return float(means[1] - means[0])


def log_linear_weights(trainees: pd.DataFrame, survey: pd.DataFrame) -> dict[str, NDArray]:
    """Return the survey's weights under each model of a log ratio that is linear in features."""
    p, q = _standardised(trainees, survey)
    logistic = LogisticRegression().fit(np.vstack([p, q]), np.arange(len(p) + len(q)) < len(p))
    estimators = {
        "RobustDensityRatio": RobustDensityRatio(),
        "TrimmedDensityRatio": TrimmedDensityRatio(nu=0.9),
        "KLIEP": TrimmedDensityRatio(nu=1),
    }
    weights = {name: e.fit_samples(p, q).denominator_weights_ for name, e in estimators.items()}
    return weights | {"logistic regression": np.exp(logistic.decision_function(q))}


def ulsif_weights(trainees: pd.DataFrame, survey: pd.DataFrame, alpha: float, seed: int) -> NDArray:
    """Return the survey's weights by `densratio`: uLSIF if alpha is 0, else relative uLSIF."""
    p, q = _standardised(trainees, survey)
    np.random.seed(seed)  # noqa: NPY002 (densratio draws its centres from the global generator.)
    method = "RuLSIF" if alpha else "uLSIF"
    fit = densratio.densratio(p, q, method=method, alpha=alpha, verbose=False)
    return np.asarray(fit.compute_density_ratio(q))


def effect(trainees: pd.DataFrame, survey: pd.DataFrame, weights: NDArray | None) -> float:
    """Return all the trainees' mean 1978 earnings, less the survey's weighted mean."""
    return float(trainees.re78.mean() - np.average(survey.re78, weights=weights))


def _standardised(trainees: pd.DataFrame, survey: pd.DataFrame) -> list[NDArray]:
    scaler = StandardScaler().fit(survey[COLUMNS].astype(float))
    return [scaler.transform(x[COLUMNS].astype(float)) for x in (trainees, survey)]
