"""Small tables for the command's tests, and the estimator's results on them."""

import json

import numpy as np
import pandas as pd
import pytest

from cvx_trimdre import RobustDensityRatio

from instances import gaussians

NAMES = ["âge", "net pay", "score"]
P, Q = (
    pd.DataFrame((x * [10, 900, 1] + [40, 3000, 0]).round(2), columns=NAMES)
    for x in gaussians(n=120, m=3, shift=0.7)
)
P.loc[3, "score"] = 9999
EXPECTED = RobustDensityRatio().fit_samples(P, Q)
PLAIN = P.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = PLAIN.splitlines(keepends=True)


def csv(frame=P, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def raw(frame, step):
    """Add text, dates, booleans and empty cells."""
    rows = frame.index
    return frame.assign(
        score=frame.score.mask(rows % 17 == 5),
        town=np.resize(np.array(["Bern", "St. Gallen", "Genève", "Bern", None]), len(frame)),
        joined=(pd.Timestamp("2024-01-01") + pd.to_timedelta(rows * step % 97, "D")).where(
            rows != 7
        ),
        member=rows % step == 0,
    )


RAW_P, RAW_Q = raw(P, 2), raw(Q, 3)


def coefficients(result):
    """Return the coefficients that a successful ``fit --json`` has printed."""
    status, out, err = result
    assert status == 0, err
    return {c["name"].lower(): c["value"] for c in json.loads(out)["coefficients"]}


def fitted(p, q, sample_weight=None, **options):
    """Return the estimator's coefficients, to compare with those of the command."""
    model = RobustDensityRatio(**options).fit_samples(p, q, sample_weight)
    pairs = zip(model.coef_names_, model.coef_, strict=True)
    return pytest.approx({name.lower(): value for name, value in pairs})
